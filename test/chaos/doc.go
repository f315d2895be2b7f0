// Package chaos holds the test that runs four daemons under a steady load and a
// hail of faults, and then holds what the clients were told against what is on
// the disks. The soak repeats that for as long as it is told, with old clients
// too, and looks for leaks. docs/dev/testing.md says how to run both.
package chaos

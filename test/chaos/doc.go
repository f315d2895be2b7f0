// Package chaos holds the test that runs four daemons under a steady load and a
// hail of faults, and then holds what the clients were told against what is on
// the disks. docs/cluster.md says how to run it for longer.
package chaos

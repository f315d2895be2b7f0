// Package test holds the tests that need real processes: they drive the built
// daemon with OpenSSH, on sites that package site sets up on loopback.
package test

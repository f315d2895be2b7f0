// Package transports tests each transport through the daemon.
package transports

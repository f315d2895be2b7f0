package sshftp

import "gridms/etc"

// Config is the [gridftp] table. The zero value is the default.
type Config struct {
	// PortRange holds the ports on which data connections are awaited.
	PortRange etc.PortRange `toml:"port_range"`
}

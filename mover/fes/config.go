package fes

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"gridms/etc"
	"gridms/mover/direct"
	"gridms/queue/job"
)

// Config is the [mover] table.
type Config struct {
	Identity     string       `toml:"identity"`      // the private key with which DMs log in
	KnownHosts   string       `toml:"known_hosts"`   // the nodes' host keys, read at every login
	StallTimeout etc.Duration `toml:"stall_timeout"` // how long a call may move no bytes
	SyncTimeout  etc.Duration `toml:"sync_timeout"`  // how long an fsync on a node may take
}

// DefaultConfig returns the values of the keys that a config file leaves out.
func DefaultConfig() Config {
	return Config{StallTimeout: etc.Duration(5 * time.Minute), SyncTimeout: etc.Duration(time.Hour)}
}

// Validate checks the values, and opens no file. Only a site with FES nodes needs the two
// key files, so NewPool checks those.
func (c Config) Validate() error {
	switch {
	case c.StallTimeout <= 0:
		return errors.New(`mover.stall_timeout must be above zero, such as "5m"`)
	case c.SyncTimeout <= 0:
		return errors.New(`mover.sync_timeout must be above zero, such as "1h"`)
	}
	return nil
}

// Node is a [[fes]] table.
type Node struct {
	Name      string   `toml:"name"`
	Address   string   `toml:"address"`   // HOST:PORT of its sshd
	Login     string   `toml:"login"`     // the account there
	Paths     []string `toml:"paths"`     // the directories that may be read or written there
	Transport string   `toml:"transport"` // empty means "sftp"

	// For the direct transports.
	Agent     string        `toml:"agent"`      // the program on the node; empty means "gridms"
	Streams   int           `toml:"streams"`    // connections for one large file; 0 lets the DM choose
	PortRange etc.PortRange `toml:"port_range"` // where the agent may listen
}

const (
	transportSFTP        = "sftp"
	transportDirect      = "direct"
	transportDirectClear = "direct-clear"
	transportGridFTP     = "gridftp"

	defaultAgent   = "gridms"
	defaultStreams = 2
)

var transports = []string{transportSFTP, transportDirect, transportDirectClear, transportGridFTP}

// agentPattern matches only names that every login shell treats as one word, with nothing to expand.
var agentPattern = regexp.MustCompile(`^[\w./][\w./+,@-]*$`)

// Validate checks the values.
func (n Node) Validate() error {
	if n.Name == "" || strings.ContainsFunc(n.Name, unfitForName) {
		return fmt.Errorf("fes %q: name must be a word of letters, digits, dots, dashes and underscores", n.Name)
	}
	if host, port, ok := etc.SplitAddress(n.Address); !ok || host == "" || port == 0 {
		return fmt.Errorf(`fes %s: address %q must be HOST:PORT, such as "%s:22"`, n.Name, n.Address, n.Name)
	}
	if n.Login == "" {
		return fmt.Errorf("fes %s: login must name the account on that node", n.Name)
	}
	if len(n.Paths) == 0 {
		return fmt.Errorf("fes %s: paths must list the directories that may be used on that node", n.Name)
	}
	for _, p := range n.Paths {
		if _, err := job.CleanPlainPath(p); err != nil {
			return fmt.Errorf("fes %s: paths: %w", n.Name, err)
		}
	}
	if n.Transport != "" && !slices.Contains(transports, n.Transport) {
		return fmt.Errorf("fes %s: transport %q is none of %s", n.Name, n.Transport, strings.Join(transports, ", "))
	}
	if n.Agent != "" && (len(n.Agent) > 1000 || !agentPattern.MatchString(n.Agent)) {
		return fmt.Errorf("fes %s: agent %q must be one program's name or path, of letters, digits and ./_+,@-", n.Name, n.Agent)
	}
	if n.Streams < 0 || n.Streams > direct.MaxStreams {
		return fmt.Errorf("fes %s: streams must be 1 to %d", n.Name, direct.MaxStreams)
	}
	return nil
}

// unfitForName reports whether r is banned from a node's name: it could make NODE:PATH or a pattern ambiguous.
func unfitForName(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("._-", r)
}

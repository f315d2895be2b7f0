package shell

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"gridms/etc"
	"gridms/gateway/sshftp"
)

// Config gathers the parts of the config file that the shell and its commands need.
type Config struct {
	Options
	Aliases  []Alias
	Commands []Command
	GridFTP  sshftp.Config
}

// Options is the [shell] table. The zero value is the default.
type Options struct {
	// RecordedAdler32 makes adler32 and xrdadler32 print a file's recorded checksum, if valid,
	// without reading it.
	RecordedAdler32 bool `toml:"recorded_adler32"`
}

// An Alias is an [[alias]] table: another name for one of our commands.
type Alias struct {
	Name string   `toml:"name"`
	Run  []string `toml:"run"` // the command and its first arguments
}

// A Command is a [[command]] table: a program installed by the site that callers may run.
type Command struct {
	Name     string       `toml:"name"`
	Run      []string     `toml:"run"`       // the program and its first arguments
	Flags    []string     `toml:"flags"`     // the flags that a caller may pass; every other word is a path
	ReadOnly bool         `toml:"read_only"` // it changes nothing, so that viewers may run it
	Timeout  etc.Duration `toml:"timeout"`   // zero means defaultTimeout
}

// Validate reports every fault that it finds in c.
func (c Config) Validate() error {
	var faults []error
	var names []string
	note := func(table, name string, err error) {
		switch {
		case name == "" || strings.HasSuffix(name, "/"):
			err = errors.New("it needs a name")
		case slices.Contains(names, name):
			err = errors.New("the name is used twice")
		}
		names = append(names, name)
		if err != nil {
			faults = append(faults, etc.InTable(table, name, fmt.Errorf("[[%s]] %q: %w", table, name, err)))
		}
	}
	for _, a := range c.Aliases {
		note("alias", a.Name, a.validate())
	}
	for _, p := range c.Commands {
		note("command", p.Name, p.validate())
	}
	return errors.Join(faults...)
}

func (a Alias) validate() error {
	if len(a.Run) == 0 {
		return errors.New(`run must name one of our commands, as in ["dmget", "-q"]`)
	}
	p, ok := lookupOurs(a.Run[0])
	if !ok {
		return fmt.Errorf("run: %w", Config{}.unknown(a.Run[0]))
	}
	return p.check(nil, a.Run[1:])
}

func (c Command) validate() error {
	switch {
	case len(c.Run) == 0 || !path.IsAbs(c.Run[0]):
		return errors.New(`run must begin with a program's full path, as in ["/usr/local/bin/report"]`)
	case slices.ContainsFunc(c.Flags, func(flag string) bool { return !strings.HasPrefix(flag, "-") }):
		return errors.New("each of flags must begin with -")
	case c.Timeout < 0:
		return errors.New("timeout must be above zero")
	}
	return nil
}

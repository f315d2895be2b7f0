package dmf

import (
	"errors"
	"fmt"

	"gridms/dmf/hsm"
)

// Config is the [dmf] table.
type Config struct {
	// Each command is an argv prefix, run without a shell.
	Dmget  []string `toml:"dmget"`
	Dmput  []string `toml:"dmput"`
	Dmattr []string `toml:"dmattr"`
	Dmtag  []string `toml:"dmtag"` // empty if users may not set site tags

	hsm.Config
}

// DefaultConfig returns the values of an empty [dmf] table.
func DefaultConfig() Config {
	return Config{
		Dmget: []string{"dmget"}, Dmput: []string{"dmput"}, Dmattr: []string{"dmattr"}, Dmtag: []string{},
		Config: hsm.DefaultConfig(),
	}
}

// Validate names every key whose value cannot work.
func (c Config) Validate() error {
	var errs []error
	needProgram := func(key string, argv []string) {
		if len(argv) == 0 || argv[0] == "" {
			errs = append(errs, fmt.Errorf("[dmf] %s must name a program, such as [%q]", key, key))
		}
	}
	needProgram("dmget", c.Dmget)
	needProgram("dmput", c.Dmput)
	needProgram("dmattr", c.Dmattr)
	if len(c.Dmtag) > 0 {
		needProgram("dmtag", c.Dmtag)
	}
	return errors.Join(append(errs, c.Config.Validate("dmf", "dmattr"))...)
}

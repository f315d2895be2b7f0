package daemon

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gridms/etc"
	"gridms/gateway/shell"
)

const maxIncludedFiles = 1000

// tableNames returns the name of each table of c, by the key of its [[…]] array.
func (c *Config) tableNames() map[string][]string {
	return map[string][]string{
		"node":    each(c.Nodes, func(n Node) string { return n.Name }),
		"fes":     each(c.FES, func(f fesTable) string { return f.Name }),
		"class":   each(c.Classes, func(k classTable) string { return k.Name }),
		"group":   each(c.Groups, func(g groupTable) string { return g.Name }),
		"user":    each(c.Users, func(u userTable) string { return u.Name }),
		"alias":   each(c.Aliases, func(a shell.Alias) string { return a.Name }),
		"command": each(c.Commands, func(p shell.Command) string { return p.Name }),
	}
}

// addTables appends the [[…]] tables of part to those of c.
func (c *Config) addTables(part *Config) {
	c.Nodes = append(c.Nodes, part.Nodes...)
	c.FES = append(c.FES, part.FES...)
	c.Classes = append(c.Classes, part.Classes...)
	c.Groups = append(c.Groups, part.Groups...)
	c.Users = append(c.Users, part.Users...)
	c.Aliases = append(c.Aliases, part.Aliases...)
	c.Commands = append(c.Commands, part.Commands...)
}

// readIncluded adds the tables of the files that c.Include names. A file that several patterns
// match is read once, and so is the main file.
func (c *Config) readIncluded(main *etc.Document) error {
	if len(c.Include) == 0 {
		return nil
	}
	seen, trust := map[string]bool{c.path: true}, c.includeTrust()
	for _, pattern := range c.Include {
		files, err := filesMatching(c.resolve(pattern), trust)
		if err != nil {
			return fmt.Errorf("%s: include %q: %w", place{main, "include", 0}, pattern, err)
		}
		for _, file := range files {
			if seen[file] {
				continue
			}
			if len(seen) > maxIncludedFiles {
				return fmt.Errorf("%s: include names more than %d files, the limit", place{main, "include", 0}, maxIncludedFiles)
			}
			seen[file] = true
			if err := c.include(file); err != nil {
				return err
			}
		}
	}
	return nil
}

// filesMatching returns the files that a pattern names, sorted. Unlike filepath.Glob, it fails if it
// cannot list the directory: an unmounted file system must not pass for a site without pools and users.
func filesMatching(pattern string, trust includeTrust) (files []string, err error) {
	const wildcards = "*?["
	pattern = filepath.Clean(pattern)
	dir, base := filepath.Dir(pattern), filepath.Base(pattern)
	if !strings.ContainsAny(base, wildcards) {
		return []string{pattern}, trust.check(pattern)
	}
	if _, err := filepath.Match(base, ""); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	if err != nil && strings.ContainsAny(dir, wildcards) {
		return nil, errors.New("only the last part of the path may have wildcards")
	} else if err != nil {
		return nil, fmt.Errorf("%w; is its file system mounted?", err)
	}
	if err := trust.check(dir); err != nil {
		return nil, err
	}
	for _, entry := range entries {
		// As in the shell, a wildcard skips hidden files, such as an editor's.
		hidden := strings.HasPrefix(entry.Name(), ".") && !strings.HasPrefix(base, ".")
		if match, _ := filepath.Match(base, entry.Name()); match && !hidden {
			file := filepath.Join(dir, entry.Name())
			if err := trust.check(file); err != nil {
				return nil, err
			}
			files = append(files, file)
		}
	}
	return files, nil
}

func (c *Config) include(file string) error {
	part := new(Config)
	document, err := etc.DecodeFile(file, part)
	if err != nil {
		return err
	}
	arrays := part.tableNames()
	for _, key := range slices.Sorted(maps.Keys(document.Values)) {
		if _, ok := arrays[strings.ToLower(key)]; !ok {
			return fmt.Errorf("%s: %s belongs in %s; an included file may hold only [[…]] tables, such as [[fes]] and [[user]]", place{document, key, 0}, key, c.path)
		}
	}
	if err := c.sources.add(document, part); err != nil {
		return err
	}
	c.addTables(part)
	return nil
}

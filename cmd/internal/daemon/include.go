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
	"gridms/queue/job"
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
	seen := map[string]bool{c.path: true}
	for _, pattern := range c.Include {
		files, err := c.filesMatching(c.resolve(pattern))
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
func (c *Config) filesMatching(pattern string) (files []string, err error) {
	const wildcards = "*?["
	pattern = filepath.Clean(pattern)
	dir, base := filepath.Dir(pattern), filepath.Base(pattern)
	if !strings.ContainsAny(base, wildcards) {
		return []string{pattern}, c.checkTrusted(pattern)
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
	if err := c.checkTrusted(dir); err != nil {
		return nil, err
	}
	for _, entry := range entries {
		// As in the shell, a wildcard skips hidden files, such as an editor's.
		hidden := strings.HasPrefix(entry.Name(), ".") && !strings.HasPrefix(base, ".")
		if match, _ := filepath.Match(base, entry.Name()); match && !hidden {
			file := filepath.Join(dir, entry.Name())
			if err := c.checkTrusted(file); err != nil {
				return nil, err
			}
			files = append(files, file)
		}
	}
	return files, nil
}

// checkTrusted returns an error if other accounts, or the archive's users, could change an included
// file or add one to a directory.
func (c *Config) checkTrusted(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	var open string
	if etc.OthersCanWrite(info) { // even a sticky directory lets others add a file
		open = path
	} else if !info.IsDir() {
		if open, err = etc.OpenToOthers(path); err != nil {
			return err
		}
	}
	if open != "" {
		return fmt.Errorf("others can write %s, and so make themselves admins; run chmod go-w %[1]s", open)
	}
	// The root's links are not followed, so that the config can be read while the archive hangs.
	if root := filepath.Clean(c.resolve(c.Disk.Root)); c.Disk.Root != "" && (job.Within(path, root) || job.Within(resolved(path), root)) {
		return fmt.Errorf("%s is in the archive, where users could change it; keep it outside disk.root", path)
	}
	return nil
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

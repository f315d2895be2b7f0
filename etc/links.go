package etc

import (
	"path/filepath"
	"time"
)

// linkTimeout is how long ResolveLinks waits for a file system.
const linkTimeout = 2 * time.Second

// ResolveLinks follows the symbolic links in as much of path as exists. If a file system
// hangs, it returns path as it is, and leaves a goroutine behind until the hang ends.
func ResolveLinks(path string) string { return resolveLinks(path, filepath.EvalSymlinks, linkTimeout) }

func resolveLinks(path string, eval func(string) (string, error), timeout time.Duration) string {
	result := make(chan string, 1)
	go func() {
		for dir, rest := path, ""; dir != filepath.Dir(dir); dir, rest = filepath.Dir(dir), filepath.Join(filepath.Base(dir), rest) {
			if target, err := eval(dir); err == nil {
				result <- filepath.Join(target, rest)
				return
			}
		}
		result <- path
	}()
	select {
	case resolved := <-result:
		return resolved
	case <-time.After(timeout):
		return path
	}
}

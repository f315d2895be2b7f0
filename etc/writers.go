package etc

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// OthersCanWrite reports whether the mode of a file or directory lets accounts write it that are
// neither its owner nor in root's group.
func OthersCanWrite(info fs.FileInfo) bool {
	others := info.Mode() & 0o022
	if stat, ok := info.Sys().(*syscall.Stat_t); ok && stat.Gid == 0 {
		others &^= 0o020
	}
	return others != 0
}

// OpenToOthers returns the name through which other accounts could change file, either by writing to
// it, or by replacing the file or the symlink that leads to it. It returns "" if they cannot.
func OpenToOthers(file string) (string, error) {
	target, err := filepath.EvalSymlinks(file)
	if err != nil {
		return "", err
	}
	names := []string{target, filepath.Dir(target), filepath.Dir(file)}
	if target == os.DevNull {
		names = names[2:]
	}
	for _, name := range names {
		info, err := os.Stat(name)
		if err != nil {
			return "", err
		}
		if sticky := info.IsDir() && info.Mode()&os.ModeSticky != 0; OthersCanWrite(info) && !sticky {
			return name, nil
		}
	}
	return "", nil
}

package sshftp

import (
	"cmp"
	"context"
	"io/fs"
	"strconv"
	"strings"
	"time"

	"gridms/gateway/archive"
	"gridms/mover/gridftp"
)

// resolve returns the clean, absolute form of a client's path. A URL's /~/ is the user's home.
func (s *session) resolve(name string) (string, error) {
	if name == "" {
		return "", gridftp.Replyf(501, "The command needs a path.")
	}
	if first, rest, _ := strings.Cut(strings.TrimPrefix(name, "/"), "/"); first == "~" {
		name = s.caller.Home() + "/" + rest
	}
	return s.caller.In(s.cwd).Resolve(name)
}

// stat describes a path, or the current directory if name is empty.
func (s *session) stat(name string) (archive.Info, error) {
	p, err := s.resolve(cmp.Or(name, s.cwd))
	if err != nil {
		return archive.Info{}, err
	}
	return s.caller.Files().Stat(p)
}

func quote(p string) string { return `"` + strings.ReplaceAll(p, `"`, `""`) + `"` }

func (s *session) changeDir(name string) (gridftp.Reply, error) {
	info, err := s.stat(name)
	if err != nil {
		return gridftp.Reply{}, err
	}
	if !info.IsDir() {
		return refuse(550, "%s is not a directory.", info.Path)
	}
	s.cwd = info.Path
	return say(250, "%s is the current directory.", quote(s.cwd))
}

// describe answers SIZE, MDTM and MLST, none of which causes a recall.
func (s *session) describe(c gridftp.Command) (gridftp.Reply, error) {
	info, err := s.stat(c.Arg)
	switch {
	case err != nil:
		return gridftp.Reply{}, err
	case c.Verb == "MLST":
		return gridftp.Reply{Code: 250, Text: "Status of " + info.Path, Body: []string{factsLine(info, info.Path)}}, nil
	case c.Verb == "MDTM":
		return say(213, "%s", info.ModTime.UTC().Format(timeValue))
	}
	return say(213, "%d", info.Size)
}

// change answers the commands that make, remove and move names.
func (s *session) change(ctx context.Context, c gridftp.Command) (gridftp.Reply, error) {
	p, err := s.resolve(c.Arg)
	if err != nil {
		return gridftp.Reply{}, err
	}
	switch c.Verb {
	case "MKD":
		return gridftp.Replyf(257, "%s was made.", quote(p)), s.caller.Files().Mkdir(p, nil)
	case "RMD":
		return gridftp.Replyf(250, "%s was removed.", p), s.jobs.Rmdir(p)
	case "DELE":
		return gridftp.Replyf(250, "%s was removed.", p), s.jobs.Remove(ctx, p)
	case "RNFR":
		s.renameFrom = p
		_, err := s.caller.Files().Stat(p)
		return gridftp.Replyf(350, "Send RNTO."), err
	}
	if s.renameFrom == "" {
		return refuse(503, "RNTO must follow RNFR.")
	}
	if err := s.caller.Files().CheckNewName(s.renameFrom, c.Arg); err != nil {
		return gridftp.Reply{}, err
	}
	return gridftp.Replyf(250, "%s is now %s.", s.renameFrom, p), s.jobs.Move(ctx, s.renameFrom, p, true)
}

// touch answers MFMT TIME PATH.
func (s *session) touch(arg string) (gridftp.Reply, error) {
	value, name, _ := strings.Cut(arg, " ")
	mtime, err := time.Parse(timeValue, value)
	if err != nil {
		return refuse(501, "%.40q is not a time such as 20260328004400.", value)
	}
	p, err := s.resolve(name)
	if err != nil {
		return gridftp.Reply{}, err
	}
	return gridftp.Replyf(213, "Modify=%s; %s", value, p), s.caller.Files().Chtimes(p, mtime)
}

// chmod answers SITE CHMOD MODE PATH.
func (s *session) chmod(arg string) (gridftp.Reply, error) {
	value, name, _ := strings.Cut(arg, " ")
	mode, err := strconv.ParseUint(value, 8, 9)
	if err != nil {
		return refuse(501, "%.40q is not a mode from 0 to 777.", value)
	}
	p, err := s.resolve(name)
	if err != nil {
		return gridftp.Reply{}, err
	}
	return gridftp.Replyf(200, "%s has mode %04o.", p, mode), s.caller.Files().Chmod(p, fs.FileMode(mode))
}

package fes

import (
	"cmp"
	"fmt"
	"io/fs"
	"time"

	"golang.org/x/crypto/ssh"

	"gridms/mover/direct"
	"gridms/mover/fes/internal/sftp3"
)

// An agentSession is a session with our own agent. It also implements direct.Link for the field agent.
type agentSession struct {
	*channel
	agent *direct.Client
}

func (a *agentSession) Dial(port uint16) (direct.Socket, error) { return a.link.dialData(port) }
func (a *agentSession) Syncing()                                { a.link.enter(syncing) }

// startAgent starts the node's agent. An agent of the first release can neither report nor set a
// file's mode, so SFTP is used instead if the node has an SFTP server that can fsync.
func (h *host) startAgent(l *link, conn ssh.Conn) (session, error) {
	program := cmp.Or(h.Agent, defaultAgent)
	c, err := l.openChannel(conn, "exec", program+" agent")
	if err != nil {
		return nil, err
	}
	a := &agentSession{channel: c}
	a.agent, err = direct.Start(a, direct.Options{
		Paths:   h.Paths,
		Clear:   h.Transport == transportDirectClear,
		Streams: cmp.Or(h.Streams, defaultStreams),
		Ports:   h.PortRange,
	})
	if err != nil {
		return nil, fmt.Errorf(`"%s agent" did not start; install this version of gridms on the node, and give its path as agent: %w`, program, c.explain(err))
	}
	c.started()
	if h.Streams == 0 {
		a.agent.WideStreams = l.windows()
	}
	if a.agent.KnowsModes {
		return a, nil
	}

	const tooOld = "a FES node's agent is too old to report the modes of files; upgrade its gridms"
	sftp, err := h.startSFTP(l, conn)
	if err != nil || !sftp.sftp.Offers(sftp3.Fsync("")) {
		l.pool.log.Warn(tooOld, "fes", h.Name, "using_sftp", false)
		return a, l.err()
	}
	h.warnOldAgent.Do(func() { l.pool.log.Warn(tooOld, "fes", h.Name, "using_sftp", true) })
	c.close()
	return sftp, nil
}

// prepare pings the agent if it has been quiet for pingAfter. The agent checks the paths itself.
func (a *agentSession) prepare(...*route) error {
	if time.Since(a.link.lastReply) < pingAfter {
		return nil
	}
	return a.agent.Ping()
}

func (a *agentSession) stat(file *route) (Info, error) { return a.agent.Stat(file.path()) }

func (a *agentSession) statBatch(files []*route) (map[string]Info, error) {
	paths := make([]string, len(files))
	for i, file := range files {
		paths[i] = file.path()
	}
	return a.agent.StatBatch(paths)
}

func (a *agentSession) read(file *route, from, size int64, drain func([]byte) error) error {
	a.link.opens++
	return a.agent.Read(file.path(), from, size, drain)
}

func (*agentSession) endReads() {}

func (a *agentSession) write(file *route, from, size int64, mode fs.FileMode, fill func([]byte) error) error {
	return a.agent.Write(file.path(), from, size, mode, fill)
}

func (a *agentSession) chmod(file *route, mode fs.FileMode) error {
	return a.agent.Chmod(file.path(), mode)
}

func (a *agentSession) rename(from, to *route, replace bool) error {
	return a.agent.Rename(from.path(), to.path(), replace)
}

func (a *agentSession) sync(file *route) error   { return a.agent.Sync(file.path()) }
func (a *agentSession) remove(file *route) error { return a.agent.Remove(file.path()) }
func (a *agentSession) checkDataPorts() error    { return a.agent.Connect() }
func (a *agentSession) broken() error            { return a.agent.Err() }

func (a *agentSession) setAttrs(file *route, mode fs.FileMode, mtime time.Time) error {
	return a.agent.SetAttrs(file.path(), mode, mtime)
}

func (a *agentSession) list(dir *route) (r dirReader, err error) {
	r.next = func() (direct.Page, error) { return a.agent.ListMore(dir.path()) }
	r.info, r.page, err = a.agent.List(dir.path())
	return r, err
}

func (a *agentSession) makeDir(dir *route, mode fs.FileMode) error {
	return a.agent.MakeDir(dir.path(), mode)
}

func (a *agentSession) setDirAttrs(dir *route, mode fs.FileMode, mtime time.Time) error {
	return a.agent.SetDirAttrs(dir.path(), mode, mtime)
}

func (a *agentSession) endListings() { a.agent.EndListings() }

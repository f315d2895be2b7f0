package fes

import (
	"cmp"
	"errors"
	"fmt"

	"golang.org/x/crypto/ssh"

	"gridms/mover/fes/internal/sftp3"
	"gridms/mover/sftpwire"
	"gridms/queue/job"
)

// An sftpSession is a session with a stock sshd's SFTP server.
type sftpSession struct {
	host    *host
	link    *link
	sftp    *sftp3.Client
	gridftp *gridftpSession // if not nil, carries the file data in place of SFTP

	// The handles of directories: those that are being listed, and those that only wait to be closed.
	listing, listed []sftp3.Handle

	paused *pausedRead
}

func (h *host) startSFTP(l *link, conn ssh.Conn) (*sftpSession, error) {
	c, err := l.openChannel(conn, "subsystem", "sftp")
	if errors.Is(err, errRefused) {
		return nil, errors.New(`its sshd offers no SFTP; add "Subsystem sftp internal-sftp" to sshd_config there`)
	} else if err != nil {
		return nil, err
	}
	client, err := sftp3.Start(c)
	if err != nil {
		defer c.close()
		return nil, fmt.Errorf("SFTP did not start; see that the account has a shell that prints nothing: %w", c.explain(err))
	}
	c.started()
	return &sftpSession{host: h, link: l, sftp: client}, nil
}

func (s *sftpSession) broken() error {
	if s.gridftp != nil && s.gridftp.err != nil {
		return s.gridftp.err
	}
	return s.sftp.Err()
}

func (s *sftpSession) checkDataPorts() error {
	if s.gridftp == nil {
		return nil
	}
	data, err := s.gridftp.connect()
	if err != nil {
		return err
	}
	defer s.link.end(errLinkClosed) // the server now waits for a transfer, so the link cannot be reused
	return data.Close()
}

// prepare stats the files and the directories above them, and notes the outcome in each route.
func (s *sftpSession) prepare(files ...*route) error {
	if err := s.gridftp.ping(); err != nil {
		return err
	}
	return statRoutes(s.sftp, files...)
}

func (s *sftpSession) stat(file *route) (Info, error) {
	if err := s.prepare(file); err != nil {
		return Info{}, err
	}
	return file.info()
}

func (s *sftpSession) statBatch(files []*route) (map[string]Info, error) {
	found := map[string]Info{}
	for i, refused := range statEachRoute(s.sftp, files) {
		if info, err := files[i].info(); refused == nil && err == nil {
			found[files[i].path()] = info
		}
	}
	return found, s.sftp.Err()
}

// open opens a regular file of at least size bytes.
func (s *sftpSession) open(file *route, size int64, request func(path string) sftp3.Request, action string) (sftp3.Handle, error) {
	if err := cmp.Or(file.checkRegular(), file.checkSize(size)); err != nil {
		return "", err
	}
	opened := s.sftp.Do(request(file.path()))
	if errors.Is(opened.Err, sftpwire.NoSuchFile) {
		return "", job.Errorf(job.ErrNotFound, "no such file")
	}
	return opened.Handle, classify(action, opened.Err)
}

func (s *sftpSession) remove(file *route) error {
	if !file.exists() {
		return nil
	}
	if err := file.checkRegular(); err != nil {
		return err
	}
	if err := s.sftp.Do(sftp3.Remove(file.path())).Err; !errors.Is(err, sftpwire.NoSuchFile) {
		return classify("remove it", err)
	}
	return nil
}

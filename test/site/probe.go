package site

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"gridms/test/testutil"
)

// probe is Run for a command that only looks. Tests repeat those while they wait,
// and starting ssh costs several times what the daemon spends on the answer.
func (c Client) probe(words ...any) Result {
	c.site.t.Helper()
	if c.options != nil { // which only ssh understands
		return c.Run(words...)
	}
	var stdout, stderr strings.Builder
	line, exit := quote(words), 0
	err := c.inSession(func(session *ssh.Session) error {
		session.Stdout, session.Stderr = &stdout, &stderr
		return session.Run(line)
	})
	if status, told := errors.AsType[*ssh.ExitError](err); told {
		exit = status.ExitStatus()
	} else if err != nil {
		exit = 255 // as from ssh
		fmt.Fprintln(&stderr, err)
	}
	return Result{c.site.t, c.user + "@" + c.dm.Name + " " + line, exit, stdout.String(), stderr.String()}
}

// inSession logs in, for as long as use takes.
func (c Client) inSession(use func(*ssh.Session) error) error {
	key, err := signer(c.site.Key(c.user))
	if err != nil {
		return err
	}
	hostKey, err := signer(c.site.Path("host_key"))
	if err != nil {
		return err
	}
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(c.from)}}
	conn, err := dialer.Dial("tcp", c.dm.SSH)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(testutil.Timeout)); err != nil {
		return err
	}
	link, channels, requests, err := ssh.NewClientConn(conn, c.dm.SSH, &ssh.ClientConfig{
		Config: ssh.Config{KeyExchanges: []string{ssh.KeyExchangeCurve25519}}, // the cheapest
		User:   c.user, Auth: []ssh.AuthMethod{ssh.PublicKeys(key)}, HostKeyCallback: ssh.FixedHostKey(hostKey.PublicKey()),
		HostKeyAlgorithms: []string{hostKey.PublicKey().Type()}, // not its certificate
	})
	if err != nil {
		return err
	}
	session, err := ssh.NewClient(link, channels, requests).NewSession()
	if err != nil {
		return err
	}
	return use(session)
}

func signer(file string) (ssh.Signer, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	return ssh.ParsePrivateKey(text)
}

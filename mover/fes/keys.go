package fes

import (
	"bytes"
	"crypto/ed25519"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

func readIdentity(file string) (ssh.Signer, error) {
	if file == "" {
		return nil, errors.New("mover.identity must name the private key with which DMs log in to FES nodes")
	}
	pem, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("mover.identity: %w", err)
	}
	key, err := ssh.ParsePrivateKey(pem)
	if err != nil {
		return nil, fmt.Errorf("mover.identity: %s must hold a private key without a passphrase: %w", file, err)
	}
	return key, nil
}

// knownHosts is a file of pinned host keys.
type knownHosts struct {
	file  string
	lines [][]byte
	check ssh.HostKeyCallback
}

func readKnownHosts(file string) (*knownHosts, error) {
	if file == "" {
		return nil, errors.New("mover.known_hosts must name the file that holds the FES nodes' host keys")
	}
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("mover.known_hosts: %w", err)
	}
	check, err := knownhosts.New(file)
	if err != nil {
		return nil, fmt.Errorf("mover.known_hosts: %w", err)
	}
	return &knownHosts{file, bytes.Split(text, []byte("\n")), check}, nil
}

// algorithms returns the kinds of host key that are on file for address, or nil.
// A server has several, and unless asked may show one that was never pinned.
func (k *knownHosts) algorithms(address string) []string {
	// The library lists a host's keys only when it refuses one.
	nobody, err := ssh.NewPublicKey(make(ed25519.PublicKey, ed25519.PublicKeySize))
	if err != nil {
		return nil
	}
	refusal, ok := errors.AsType[*knownhosts.KeyError](k.check(address, &net.TCPAddr{}, nobody))
	if !ok {
		return nil
	}
	var names []string
	for _, known := range refusal.Want {
		switch {
		case k.isAuthority(known.Line):
			names = append(names, slices.DeleteFunc(ssh.SupportedAlgorithms().HostKeys, func(name string) bool {
				return !strings.Contains(name, "-cert-")
			})...)
		case known.Key.Type() == ssh.KeyAlgoRSA:
			names = append(names, ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256)
		default:
			names = append(names, known.Key.Type())
		}
	}
	return names
}

func (k *knownHosts) isAuthority(line int) bool {
	return line <= len(k.lines) && bytes.HasPrefix(bytes.TrimSpace(k.lines[line-1]), []byte("@cert-authority"))
}

// verify is an ssh.HostKeyCallback whose errors say how to mend the fault.
func (k *knownHosts) verify(address string, remote net.Addr, key ssh.PublicKey) error {
	err := k.check(address, remote, key)
	if err == nil {
		return nil
	}
	shown := key.Type() + " " + ssh.FingerprintSHA256(key)
	refusal, ok := errors.AsType[*knownhosts.KeyError](err)
	switch {
	case !ok:
		return fmt.Errorf("%s does not admit the host key of %s (%s): %w", k.file, address, shown, err)
	case len(refusal.Want) == 0:
		return fmt.Errorf("the host key of %s (%s) is unknown; %s", address, shown, k.howToPin(address))
	}
	return fmt.Errorf("the host key of %s has changed to %s; if that is expected, delete line %d of %s, %s",
		address, shown, refusal.Want[0].Line, k.file, k.howToPin(address))
}

func (k *knownHosts) howToPin(address string) string {
	host, port, _ := net.SplitHostPort(address) // Node.Validate has passed it
	return fmt.Sprintf("check the fingerprint on the node, then run: ssh-keyscan -p %s %s >> %s", port, host, k.file)
}

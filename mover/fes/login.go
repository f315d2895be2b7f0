package fes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"golang.org/x/crypto/ssh"

	"gridms/etc"
	"gridms/etc/hostkeys"
)

// maxLoginTimeout bounds the dial, the handshake and the session's start together.
const maxLoginTimeout = time.Minute

// ciphers lists AES-GCM first because it is the fastest. SSH picks the cipher by the client's order.
var ciphers = []string{
	ssh.CipherAES128GCM, ssh.CipherAES256GCM, ssh.CipherChaCha20Poly1305,
	ssh.CipherAES128CTR, ssh.CipherAES192CTR, ssh.CipherAES256CTR,
}

var (
	errLoginTimeout = errors.New("did not finish the login")
	errTurnedAway   = errors.New("its sshd may be turning this DM away: see PerSourcePenalties and MaxStartups there")
)

func readIdentity(file string) (*hostkeys.Identity, error) {
	if file == "" {
		return nil, errors.New("mover.identity must name the private key with which DMs log in to FES nodes")
	}
	pem, err := etc.ReadText(file)
	if err != nil {
		return nil, fmt.Errorf("mover.identity: %w", err)
	}
	key, err := ssh.ParsePrivateKey(pem)
	if err != nil {
		return nil, fmt.Errorf("mover.identity: %s must hold a private key without a passphrase: %w", file, err)
	}
	// A DSA key fails each login instead, so that the DM can start and serve its other clients.
	if safe, err := hostkeys.WithoutSHA1(key); err == nil {
		key = safe
	}
	return hostkeys.NewIdentity(file, key, hostkeys.User), nil
}

func unreachable(err error) error { return fmt.Errorf("%w: %w", ErrUnreachable, err) }

func (h *host) loginTimeoutError() error {
	return unreachable(fmt.Errorf("%s %w within %v; see whether the node and its sshd are well", h.Address, errLoginTimeout, h.loginTimeout))
}

// login connects l and starts its session. On failure it ends l.
func (h *host) login(ctx context.Context, l *link) error {
	defer l.endWith(ctx)()
	timer := time.AfterFunc(h.loginTimeout, func() { l.end(h.loginTimeoutError()) })
	defer timer.Stop()

	conn, err := h.handshake(l)
	if err == nil {
		l.session, err = h.startSession(l, conn)
	}
	if err != nil {
		l.end(unreachable(err)) // if l has already ended, it keeps that cause
		return l.err()
	}
	l.pool.workers.Go(func() {
		_ = conn.Wait() // its error says no more than errDropped
		l.end(errDropped)
	})
	l.pool.workers.Go(l.watch)
	l.pool.workers.Go(func() { l.keepAlive(conn) })
	return nil
}

func (h *host) handshake(l *link) (ssh.Conn, error) {
	known, err := h.known.Current(func(err error) {
		l.pool.log.Warn("mover.known_hosts cannot be read, so the keys that it had last are used", "error", err)
	})
	if err != nil {
		return nil, fmt.Errorf("mover.known_hosts: %w", err)
	}
	if err := hostkeys.RefuseDSA(h.identity.Key.PublicKey()); err != nil {
		return nil, fmt.Errorf("mover.identity %s: %w", h.cfg.Identity, err)
	}
	signers := h.identity.Signers(func(err error) { l.pool.log.Warn("the mover's certificate file cannot be used", "error", err) })
	checkHost := known.CheckOnce()
	if err := l.dial(h.Address); err != nil {
		return nil, err
	}
	verdict := make(chan error, 1) // the result of checking the host key, in the first key exchange
	conn, channels, requests, err := ssh.NewClientConn(l.socket, h.Address, &ssh.ClientConfig{
		Config:            ssh.Config{KeyExchanges: hostkeys.KeyExchanges(), Ciphers: ciphers},
		User:              h.Login,
		Auth:              []ssh.AuthMethod{ssh.PublicKeys(signers...)},
		HostKeyAlgorithms: known.Algorithms(h.Address),
		HostKeyCallback: func(address string, _ net.Addr, key ssh.PublicKey) error {
			err := checkHost(address, key)
			select {
			case verdict <- err:
			default:
			}
			return err
		},
	})
	if err != nil {
		return nil, h.explainHandshake(err, verdict)
	}
	l.pool.workers.Go(func() { l.refuseRequests(requests) })
	l.pool.workers.Go(func() {
		for c := range channels {
			_ = c.Reject(ssh.Prohibited, "") // fails only when the link is gone
		}
	})
	return conn, nil
}

func (h *host) explainHandshake(err error, verdict <-chan error) error {
	if why := hostkeys.Outdated(err); why != nil {
		return fmt.Errorf("%s: %w", h.Address, why)
	}
	_, cut := errors.AsType[net.Error](err)
	cut = cut || errors.Is(err, io.EOF)
	select {
	case keyErr := <-verdict:
		if keyErr != nil {
			return keyErr
		}
		if !cut {
			return fmt.Errorf("%s refused the login; %s: %w", h.Address, h.loginAdvice(), err)
		}
	default:
		if cut {
			return fmt.Errorf("%s did not complete an SSH handshake (%w); %w", h.Address, err, errTurnedAway)
		}
	}
	return fmt.Errorf("%s did not complete an SSH handshake: %w", h.Address, err)
}

// loginAdvice says what to do about a refused login. sshd never tells the reason.
func (h *host) loginAdvice() string {
	key := h.identity.Key.PublicKey()
	advice := fmt.Sprintf("add the public key of %s (%s) to the authorized_keys of %s there", h.cfg.Identity, ssh.FingerprintSHA256(key), h.Login)
	if why := h.identity.ExplainRefusal(); why != "" {
		advice = why + ", or " + advice
	}
	if key.Type() == ssh.KeyAlgoED25519 {
		advice += ". If it is there already, the node may refuse Ed25519 keys, as in FIPS mode; then make mover.identity a key from ssh-keygen -t ecdsa"
	}
	return advice
}

func (h *host) startSession(l *link, conn ssh.Conn) (session, error) {
	if h.Transport == transportDirect || h.Transport == transportDirectClear {
		return h.startAgent(l, conn)
	}
	s, err := h.startSFTP(l, conn)
	if err == nil && h.Transport == transportGridFTP {
		err = s.startGridFTP(conn)
	}
	return s, err
}

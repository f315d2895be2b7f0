package fes

import (
	"errors"
	"fmt"

	"golang.org/x/crypto/ssh"

	"gridms/etc"
	"gridms/etc/hostkeys"
)

func readIdentity(file string) (ssh.Signer, error) {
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
	return key, nil
}

func readKnownHosts(file string) (*hostkeys.File, error) {
	if file == "" {
		return nil, errors.New("mover.known_hosts must name the file that holds the FES nodes' host keys")
	}
	known, err := hostkeys.Read(file)
	if err != nil {
		return nil, fmt.Errorf("mover.known_hosts: %w", err)
	}
	return known, nil
}

package main

import (
	"io"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

// Some sshds give a command one socket for both, whose mode the two then share.
func TestTheAgentWaitsOnOneSocketForInputAndOutput(t *testing.T) {
	t.Run("that blocks", func(t *testing.T) { echoOver(t, unix.SOCK_STREAM) })
	t.Run("that does not", func(t *testing.T) { echoOver(t, unix.SOCK_STREAM|unix.SOCK_NONBLOCK) })
}

func echoOver(t *testing.T, kind int) {
	pair, err := unix.Socketpair(unix.AF_UNIX, kind, 0)
	if err != nil {
		t.Fatal(err)
	}
	second, err := unix.Dup(pair[0])
	if err != nil {
		t.Fatal(err)
	}
	stdin, stdout, sshd := os.NewFile(uintptr(pair[0]), "in"), os.NewFile(uintptr(second), "out"), os.NewFile(uintptr(pair[1]), "sshd")
	standard = append(standard, stdin, stdout)
	in, out := polled(stdin), polled(stdout)
	defer in.Close()
	defer out.Close()
	defer sshd.Close()

	const size = 8 << 20 // more than the socket holds
	go func() { _, _ = io.CopyN(sshd, sshd, size) }()
	sent := make(chan error, 1)
	go func() {
		_, err := out.Write(make([]byte, size))
		sent <- err
	}()
	if _, err := io.ReadFull(in, make([]byte, size)); err != nil {
		t.Fatal(err)
	}
	if err := <-sent; err != nil {
		t.Fatal(err)
	}
}

// standard keeps files from the collector, as package os does its own.
var standard []*os.File

package fes

import (
	"encoding/binary"
	"io"
	"net"
	"sync"
	"testing"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"
)

// Packet types, spelled out again so that the tests check the client's.
const (
	fxpVersion, fxpOpen, fxpClose, fxpRead, fxpWrite = 2, 3, 4, 5, 6
	fxpMkdir                                         = 14
	fxpStatus, fxpData, fxpAttrs                     = 101, 103, 105
	fxpExtended, fxpExtendedReply                    = 200, 201
)

// A packet is an SFTP packet without its length.
type packet []byte

func (p packet) kind() byte { return p[0] }

// name returns the first string: a path, a handle or an extension.
func (p packet) name() string { return string(p[9:][:binary.BigEndian.Uint32(p[5:])]) }

// span returns the offset and length of a read or write.
func (p packet) span() (offset uint64, length uint32) {
	rest := p[9+len(p.name()):]
	return binary.BigEndian.Uint64(rest), binary.BigEndian.Uint32(rest[8:])
}

// answer returns a reply to p that holds the fields of a struct.
func (p packet) answer(kind byte, fields any) packet {
	return append(append(packet{kind}, p[1:5]...), ssh.Marshal(fields)...)
}

func (p packet) status(code uint32) packet {
	return p.answer(fxpStatus, struct {
		Code              uint32
		Message, Language string
	}{Code: code, Message: "Failure"})
}

// quirks make pkg/sftp's server misbehave.
type quirks struct {
	extensions []string // if not nil, offered in place of its own
	chatty     bool     // it sends keepalives without pause

	// request may change a request in place, or answer it in the server's stead.
	// An empty answer that is not nil loses the request.
	request func(packet) packet

	// reply returns what to send for one of the server's own replies.
	reply func(packet) []packet
}

// oddNode is a node in this process.
func oddNode(t testing.TB, q quirks) *site {
	s := newSite(t)
	config := &ssh.ServerConfig{NoClientAuth: true}
	config.AddHostKey(s.hostKey)
	return s.listen(func(conn *net.TCPConn) {
		_, channels, requests, err := ssh.NewServerConn(conn, config)
		if err != nil {
			return
		}
		var workers sync.WaitGroup
		defer workers.Wait()
		workers.Go(func() { ssh.DiscardRequests(requests) })
		for offer := range channels {
			if channel, requests, err := offer.Accept(); err == nil {
				if r := <-requests; r != nil {
					r.Reply(true, nil)
					if q.chatty {
						workers.Go(func() { chat(channel) })
					}
					q.serve(channel)
				}
			}
		}
	})
}

func chat(channel ssh.Channel) {
	for {
		if _, err := channel.SendRequest("keepalive@openssh.com", true, nil); err != nil {
			return
		}
	}
}

func (q quirks) serve(channel ssh.Channel) {
	defer channel.Close()
	near, far := net.Pipe()
	server, _ := sftp.NewServer(far)
	var workers sync.WaitGroup
	defer workers.Wait()
	defer near.Close()
	workers.Go(func() {
		server.Serve()
		far.Close()
	})

	var mu sync.Mutex
	send := func(packets ...packet) {
		mu.Lock()
		defer mu.Unlock()
		for _, p := range packets {
			writePacket(channel, p)
		}
	}
	workers.Go(func() {
		for p := readPacket(near); p != nil; p = readPacket(near) {
			switch {
			case p.kind() == fxpVersion && q.extensions != nil:
				p = p[:5]
				for _, name := range q.extensions {
					p = append(p, ssh.Marshal(struct{ Name, Version string }{name, "1"})...)
				}
				send(p)
			case q.reply != nil:
				send(q.reply(p)...)
			default:
				send(p)
			}
		}
	})
	for p := readPacket(channel); p != nil; p = readPacket(channel) {
		if q.request != nil {
			if answer := q.request(p); answer != nil {
				send(answer)
				continue
			}
		}
		writePacket(near, p)
	}
}

func readPacket(r io.Reader) packet {
	var length uint32
	if binary.Read(r, binary.BigEndian, &length) != nil {
		return nil
	}
	p := make(packet, length)
	if _, err := io.ReadFull(r, p); err != nil {
		return nil
	}
	return p
}

func writePacket(w io.Writer, p packet) {
	if len(p) > 0 {
		w.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(p))), p...))
	}
}

// on returns a quirk for one kind of request.
func on(kind byte, quirk func(packet) packet) func(packet) packet {
	return func(p packet) packet {
		if p.kind() != kind {
			return nil
		}
		return quirk(p)
	}
}

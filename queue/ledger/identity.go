package ledger

import (
	"crypto/sha256"
	"encoding/binary"
	"hash/crc32"

	"gridms/queue/job"
)

// The hashes in this file are stored, and used as search keys. So that they stay the same
// across upgrades, they are taken over the frozen positional layout in every format. A newer
// field is appended as a tagged record, and only where it is set.

// identity returns what two requests must share to be served by one job.
func identity(r *job.Request) []byte {
	p := packer{buf: make([]byte, 0, 64+len(r.Path)+len(r.FESPath))}
	p.identity(r)
	if r.WantMD5 == nil && !r.Accept && !r.FromTape && !r.Scrub && !r.Recursive && !r.Preserve && r.Since.IsZero() {
		return p.buf
	}
	newer, _ := marshalTagged(&job.Request{ // these types always encode
		WantMD5: r.WantMD5, Accept: r.Accept, FromTape: r.FromTape, Scrub: r.Scrub,
		Recursive: r.Recursive, Preserve: r.Preserve, Since: r.Since,
	})
	return append(p.buf, newer...)
}

// identityHash narrows a search among the jobs of one path. It can collide, so compare the identities too.
func identityHash(id []byte) int64 { return int64(int32(crc32.ChecksumIEEE(id))) }

// A token is the key by which a repeated Submit is recognised. It is the start of the
// Submit's Token, then a hash of the whole Submit. job.NewToken begins with the time,
// so new tokens lie together in their table.
type token [job.TokenTime + 16]byte

// identify returns the identity of each request, and the token of the whole Submit.
func (c *Submit) identify() (identities [][]byte, whole token) {
	var head packer
	text(&head, &c.Token)
	head.flags(&c.Poll)
	list(&head, &c.Avoid, number)
	hash := sha256.New()
	hash.Write(head.buf)
	identities = make([][]byte, len(c.Requests))
	for i := range c.Requests {
		identities[i] = identity(&c.Requests[i])
		hash.Write(identities[i])
	}
	copy(whole[:job.TokenTime], c.Token)
	copy(whole[job.TokenTime:], hash.Sum(nil))
	return identities, whole
}

// laneID returns the key of a lane's row, by which the rows of jobs refer to it.
func laneID(lane job.Lane) int64 {
	var p packer
	p.lane(&lane)
	if lane.Spare {
		newer, _ := marshalTagged(&job.Lane{Spare: true}) // this type always encodes
		p.buf = append(p.buf, newer...)
	}
	sum := sha256.Sum256(p.buf)
	return int64(binary.BigEndian.Uint64(sum[:]) >> 1)
}

package cm

// This file has the stream's protocol. Each end offers a ring of memory in its greeting,
// which is its private data. The other fills it by RDMA writes, whose immediate data says
// what they are. A writer never gets further ahead of the reader than the ring is long.

import (
	"bytes"
	"encoding/binary"
	"syscall"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/verbs"
)

const (
	magic    = "VBS1"
	ringSize = 1 << 18
	// A writer can go on with one part of the ring while the reader frees another.
	chunkSize = ringSize / 4
)

// greeting is the magic, and the ring's address and key in network order.
func greeting(ring verbs.Remote) []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64([]byte(magic), ring.Addr), uint32(ring.Key))
}

func parseGreeting(b []byte) (verbs.Remote, error) {
	b, ok := bytes.CutPrefix(b, []byte(magic))
	if !ok || len(b) < 12 {
		return verbs.Remote{}, cause.Refuse("", syscall.EPROTO, "the peer is not a stream")
	}
	return verbs.Remote{Addr: binary.BigEndian.Uint64(b), Key: verbs.RKey(binary.BigEndian.Uint32(b[8:]))}, nil
}

// A note is a write's immediate data: a kind, and a count of bytes in the lower 24 bits.
type note uint32

const (
	noteData  note = iota << 24 // so many bytes follow those before them
	noteFreed                   // so many have been read
	noteEnd                     // no more will be written

	noteCount note = 1<<24 - 1
)

// rings counts the bytes of both directions, from the start of the stream.
type rings struct {
	written, freed           int64 // by this end, and of those by the peer
	arrived, read, announced int64 // from the peer; announced as freed
	ended                    bool  // by the peer
}

// room returns how many bytes one write may carry now.
func (r *rings) room() int {
	return int(min(chunkSize, ringSize-(r.written-r.freed), ringSize-r.written%ringSize))
}

// unread returns the place and length of the next bytes to read.
func (r *rings) unread() (at, n int) {
	return int(r.read % ringSize), int(min(r.arrived-r.read, ringSize-r.read%ringSize))
}

func (r *rings) hear(n note) error {
	switch count := int64(n & noteCount); {
	case n&^noteCount == noteData && !r.ended && r.arrived+count <= r.announced+ringSize:
		r.arrived += count
	case n&^noteCount == noteFreed && r.freed+count <= r.written:
		r.freed += count
	case n == noteEnd:
		r.ended = true
	default:
		return cause.Refuse("", syscall.EPROTO, "the peer has broken the stream's rules, with the note %#x", uint32(n))
	}
	return nil
}

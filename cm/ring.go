package cm

// This file has the protocol of streams.
//
// Each end registers a ring buffer, and sends its address and key as the connection's private
// data: the greeting. The other end fills that ring by RDMA writes with immediate data. Each
// immediate is a notice, which says what the write means. A reader frees space by a notice of
// its own, and a writer never gets further ahead of that than the ring is long.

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
	// chunkSize is the longest write, and the least space that is freed at once. It lets a writer
	// go on with one part of the ring while the reader frees another.
	chunkSize = ringSize / 4
)

// greeting returns the magic, followed by the ring's address and key in network order.
func greeting(ring verbs.Remote) []byte {
	b := []byte(magic)
	b = binary.BigEndian.AppendUint64(b, ring.Addr)
	return binary.BigEndian.AppendUint32(b, uint32(ring.Key))
}

// parseGreeting ignores the padding that follows a greeting.
func parseGreeting(b []byte) (verbs.Remote, error) {
	const addrSize, keySize = 8, 4
	b, ok := bytes.CutPrefix(b, []byte(magic))
	if !ok || len(b) < addrSize+keySize {
		return verbs.Remote{}, cause.Refuse("", syscall.EPROTO, "the peer is not a stream")
	}
	return verbs.Remote{
		Addr: binary.BigEndian.Uint64(b),
		Key:  verbs.RKey(binary.BigEndian.Uint32(b[addrSize:])),
	}, nil
}

// notice is a write's immediate data: a kind in the top byte, and a count of bytes below it.
type notice uint32

const (
	noticeData  notice = iota << 24 // the write has added count bytes to the ring
	noticeFreed                     // count more bytes have been read, so their space is free
	noticeEnd                       // nothing more will be written

	noticeCountMask notice = 1<<24 - 1
)

// rings holds the positions in both rings, as counts of bytes since the start of the stream.
type rings struct {
	// In the peer's ring, freed <= written <= freed + ringSize.
	written int64 // by this end
	freed   int64 // by the peer

	// In this end's ring, announced <= read <= arrived <= announced + ringSize.
	arrived   int64 // from the peer
	read      int64 // by the program
	announced int64 // to the peer, as freed
	peerEnded bool
}

// writable returns the offset of the next write, and how many bytes it may carry now.
func (r *rings) writable() (offset, n int) {
	at := r.written % ringSize
	free := ringSize - (r.written - r.freed)
	return int(at), int(min(chunkSize, free, ringSize-at))
}

// readable returns the offset and the length of the next run of bytes to read.
func (r *rings) readable() (offset, n int) {
	at := r.read % ringSize
	return int(at), int(min(r.arrived-r.read, ringSize-at))
}

// apply takes a notice from the peer into account, unless it breaks the protocol.
func (r *rings) apply(n notice) error {
	kind := n &^ noticeCountMask
	count := int64(n & noticeCountMask)
	switch {
	case kind == noticeData && !r.peerEnded && r.arrived+count <= r.announced+ringSize:
		r.arrived += count
	case kind == noticeFreed && r.freed+count <= r.written:
		r.freed += count
	case n == noticeEnd:
		r.peerEnded = true
	default:
		return cause.Refuse("", syscall.EPROTO,
			"the peer has broken the stream's rules, with the note %#x", uint32(n))
	}
	return nil
}

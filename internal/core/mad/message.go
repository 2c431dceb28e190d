package mad

import (
	"fmt"
	"syscall"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// Peer is the destination of a message that is being sent, or the return address of one that has
// been received.
type Peer struct {
	ib.Path   // its Port is ignored: a message leaves by its agent's
	QPN       ib.QPN
	PKeyIndex uint16
}

// isRoCE reports whether the peer is known by its GID alone.
func (p *Peer) isRoCE() bool { return p.Global && (p.DLID == 0 || p.DLID == ib.PermissiveLID) }

// Name names the peer for people.
func (p *Peer) Name() string {
	if p.isRoCE() {
		return p.DGID.Addr().String()
	}
	return fmt.Sprint("LID ", p.DLID)
}

// Directed returns the Peer for a directed-route SMP, which has the permissive LID.
func Directed() Peer { return Peer{Path: ib.Path{DLID: ib.PermissiveLID}} }

// Message is one MAD or, with RMPP, one set of headers followed by any amount of data.
type Message struct {
	// Bytes may be shorter than a MAD, but its capacity must not be.
	Bytes []byte
	Peer  Peer
}

// Single returns a message of one MAD, which it does not copy.
func Single(m *wire.MAD, to Peer) *Message { return &Message{Bytes: m[:], Peer: to} }

// MAD returns the first 256 bytes of the message, which hold its headers.
func (m *Message) MAD() *wire.MAD { return (*wire.MAD)(m.Bytes[:wire.MADSize]) }

func (m *Message) isResponse() bool { return m.MAD().Method().IsResponse() }

// headerSize returns the size of the headers that each RMPP segment of the message repeats.
func (m *Message) headerSize() int { return m.MAD().Class().HeaderSize() }

// Buffers limits the memory that some agents hold between them, in messages that are being sent,
// being reassembled or queued for a reader. It only counts bytes, and allocates nothing.
type Buffers struct{ size, used int }

// Pool is Buffers as an object of a context. It cannot be destroyed before its agents.
type Pool = device.Resource[*Buffers]

// NewPool creates a pool of the given size in bytes.
func NewPool(ctx *device.Context, size int) (*Pool, error) {
	build := func(*hca.Adapter) (*Buffers, error) { return &Buffers{size: size}, nil }
	return device.NewResource(ctx, device.KindPool, build)
}

// Reserve reserves n bytes, or fails with ENOMEM.
func (b *Buffers) Reserve(n int) error {
	if n > b.size-b.used {
		return cause.Refuse("take a MAD buffer", syscall.ENOMEM,
			"%d bytes are wanted, and %d of the pool's %d are in use", n, b.used, b.size)
	}
	b.used += n
	return nil
}

// Release releases n reserved bytes.
func (b *Buffers) Release(n int) { b.used -= n }

// Used returns how many bytes are reserved.
func (b *Buffers) Used() int { return b.used }

// Destroy implements device.HWObject. Nothing can be reserved afterwards.
func (b *Buffers) Destroy() { b.size = 0 }

package mad

import (
	"syscall"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// Peer is where a message goes, or the way back to where it came from.
type Peer struct {
	ib.Path   // its Port is that of the agent
	QPN       ib.QPN
	PKeyIndex uint16
}

// Directed returns the peer of an SMP that follows a directed route.
func Directed() Peer { return Peer{Path: ib.Path{DLID: ib.PermissiveLID}} }

// Message is a MAD or, by RMPP, one set of headers and any amount of data.
type Message struct {
	// Bytes has a capacity of at least one MAD.
	Bytes []byte
	Peer  Peer
}

// Single returns a message that aliases a MAD.
func Single(m *wire.MAD, to Peer) *Message { return &Message{m[:], to} }

// MAD returns the start of the message.
func (m *Message) MAD() *wire.MAD { return (*wire.MAD)(m.Bytes[:wire.MADSize]) }

// Buffers is the memory that some agents share, for messages that are being sent,
// reassembled or kept for a reader.
type Buffers struct{ size, used int }

// Pool is Buffers as an object, which its agents hold.
type Pool = device.Resource[*Buffers]

// NewPool makes a pool of a size in bytes.
func NewPool(ctx *device.Context, size int) (*Pool, error) {
	return device.NewResource(ctx, device.KindPool, func(*hca.Adapter) (*Buffers, error) { return &Buffers{size: size}, nil })
}

// Take takes n bytes, if the pool has them.
func (b *Buffers) Take(n int) error {
	if n > b.size-b.used {
		return cause.Refuse("take a MAD buffer", syscall.ENOMEM, "%d bytes are wanted, and %d of the pool's %d are in use", n, b.used, b.size)
	}
	b.used += n
	return nil
}

// Give returns what was taken.
func (b *Buffers) Give(n int) { b.used -= n }

// Used returns how many bytes are taken.
func (b *Buffers) Used() int { return b.used }

// Destroy implements access.Counterpart.
func (b *Buffers) Destroy() { b.size = 0 }

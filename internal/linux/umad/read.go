//go:build linux

package umad

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/mad"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/linux/chardev"
	"github.com/verbena-ib/verbena/internal/wire"
)

// received queues a message that has come for one of the file's agents.
func (f *file) received(id abi.AgentID, m *mad.Message) {
	from := &m.Peer
	h := abi.MADHeader{
		Agent:     id,
		Length:    uint32(f.headerSize + len(m.Bytes)),
		QPN:       abi.ToBig32(from.QPN),
		LID:       abi.ToBig16(from.DLID),
		SL:        from.SL,
		PathBits:  from.PathBits,
		PKeyIndex: from.PKeyIndex,
	}
	if from.Global {
		h.Global = 1
		h.GID = from.DGID
		h.HopLimit = from.HopLimit
		h.TrafficClass = from.TrafficClass
		h.FlowLabel = abi.ToBig32(from.FlowLabel)
	}
	f.enqueue(&h, m.Bytes)
}

// enqueue adds what one read will return. It goes straight to the program's pipe if it can.
func (f *file) enqueue(h *abi.MADHeader, data []byte) {
	packet := slices.Concat(abi.Encode(h)[:f.headerSize], data)
	if f.pipe.Post(packet) {
		return
	}
	if err := f.pool.HW().Reserve(len(packet)); err != nil {
		f.port.Node.Net.Causes.Addf(
			"%v on %v does not read its MADs, and has lost one: a file keeps at most %d MiB",
			f.ctx.Owner, f.port, poolSize>>20)
		return
	}
	if len(f.queue) == 0 {
		f.since = time.Now()
	}
	f.queue = append(f.queue, packet)
	f.pipe.SetReadable(true)
}

func (f *file) dequeue() {
	f.pool.HW().Release(len(f.queue[0]))
	f.queue[0] = nil // for the garbage collector
	f.queue = f.queue[1:]
}

// Read returns the next message with its header. Of one that does not fit, it gives the first MAD
// and ENOSPC, and keeps it, so that the program can learn its length and read again.
func (f *file) Read(c chardev.Caller, to ib.Addr, size int) (int, error) {
	const op = "read MAD"
	f.takeBackPosted()
	f.since = time.Now()
	defer func() { f.pipe.SetReadable(len(f.queue) > 0 || f.pool.Gone()) }()
	switch {
	case size < f.headerSize:
		return 0, cause.Refuse(op, unix.EINVAL, "%d bytes have no room for the header", size)
	case f.pool.Gone():
		return 0, f.ctx.Check(op)
	case len(f.queue) == 0:
		return 0, unix.EAGAIN
	}

	packet := f.queue[0]
	firstMAD := packet[:min(len(packet), f.headerSize+wire.MADSize)]
	if size < len(firstMAD) {
		return 0, cause.Refuse(op, unix.EINVAL, "%d bytes have no room for a MAD", size)
	}
	if size < len(packet) {
		if err := c.CopyOut(firstMAD, to); err != nil {
			return 0, err
		}
		return 0, unix.ENOSPC
	}
	if err := c.CopyOut(packet, to); err != nil {
		return 0, err
	}
	f.dequeue()
	f.postQueued()
	return len(packet), nil
}

// takeBackPosted moves the unread packets of the pipe to the front of the queue.
func (f *file) takeBackPosted() {
	for _, packet := range slices.Backward(f.pipe.TakeBack()) {
		f.pool.HW().Release(-len(packet)) // unlike Take, this cannot fail; there are too few to matter
		f.queue = slices.Insert(f.queue, 0, packet)
	}
}

// postQueued moves as much of the queue as it can to the pipe.
func (f *file) postQueued() {
	f.pipe.SetReadable(false) // else the pipe takes nothing
	for len(f.queue) > 0 && f.pipe.Post(f.queue[0]) {
		f.dequeue()
	}
}

//go:build linux

// Package umad serves /dev/infiniband/umadN and issmN. Everything here needs the
// fabric's Loop held.
package umad

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/core/mad"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/linux/chardev"
	"github.com/verbena-ib/verbena/internal/wire"
)

const (
	maxAgents = 32
	// poolSize bounds what one file has unread or under way.
	poolSize = 256 << 20
)

// file is an open umadN.
type file struct {
	ctx        *device.Context
	port       *mad.Port
	pool       *mad.Pool
	out        chardev.Outlet
	agents     [maxAgents]*mad.Agent
	headerSize int
	used       bool      // an agent has been registered, which fixes the header's size
	queue      [][]byte  // what reads return, after that which has been posted
	since      time.Time // when the queue began, or was last read from
	unlist     func()    // takes the file out of the fabric's waits
}

// Opener opens the umadN of a port.
func Opener(d *device.Device, port *mad.Port) chardev.Opener {
	return func(pid int, out chardev.Outlet) (_ chardev.Device, err error) {
		f := &file{port: port, out: out, headerSize: abi.OldMADHeaderSize}
		f.ctx, err = d.Open(device.Owner{PID: pid}, hca.Local{}, func(event ib.EventType, _ ib.PortNum) {
			if event == ib.EventDeviceFatal {
				out.Fail()
			}
		})
		if err != nil {
			return nil, err
		}
		f.unlist = port.Node.Net.Causes.AddSource(f.waits)
		if f.pool, err = mad.NewPool(f.ctx, poolSize); err != nil {
			f.Close()
			return nil, err
		}
		return f, nil
	}
}

func (f *file) Close() {
	for _, w := range f.waits() {
		f.port.Node.Net.Causes.Abandon(w)
	}
	f.unlist()
	f.ctx.Close()
}

// waits reports MADs that the program does not read, once there are more than its pipe takes.
func (f *file) waits() []cause.Wait {
	if len(f.queue) == 0 {
		return nil
	}
	who := fmt.Sprintf("the receive queue of %v on %v", f.ctx.Owner, f.port)
	return []cause.Wait{{Who: who, For: "the program to read its MADs", Since: f.since}}
}

func (f *file) enqueue(h *abi.MADHeader, data []byte) {
	packet := slices.Concat(abi.Encode(h)[:f.headerSize], data)
	if f.out.Post(packet) {
		return
	}
	if err := f.pool.HW().Take(len(packet)); err != nil {
		f.port.Node.Net.Causes.Addf("%v on %v does not read its MADs, and has lost one: a file keeps at most %d MiB",
			f.ctx.Owner, f.port, poolSize>>20)
		return
	}
	if len(f.queue) == 0 {
		f.since = time.Now()
	}
	f.queue = append(f.queue, packet)
	f.out.SetReadable(true)
}

func (f *file) received(id abi.AgentID, m *mad.Message) {
	from := &m.Peer
	h := abi.MADHeader{
		Agent: id, Length: uint32(f.headerSize + len(m.Bytes)),
		QPN: abi.ToBig32(from.QPN), LID: abi.ToBig16(from.DLID), SL: from.SL, PathBits: from.PathBits, PKeyIndex: from.PKeyIndex,
	}
	if from.Global {
		h.Global, h.GID, h.HopLimit, h.TrafficClass, h.FlowLabel = 1, from.DGID, from.HopLimit, from.TrafficClass, abi.ToBig32(from.FlowLabel)
	}
	f.enqueue(&h, m.Bytes)
}

// Read gives the start of a message that does not fit, and keeps it, so that the
// program can learn its length and read again.
func (f *file) Read(c chardev.Caller, to ib.Addr, size int) (int, error) {
	const op = "read MAD"
	for _, packet := range slices.Backward(f.out.TakeBack()) {
		f.pool.HW().Give(-len(packet)) // there are too few to refuse
		f.queue = slices.Insert(f.queue, 0, packet)
	}
	f.since = time.Now()
	defer func() { f.out.SetReadable(len(f.queue) > 0 || f.pool.Gone()) }()
	switch {
	case size < f.headerSize:
		return 0, cause.Refuse(op, unix.EINVAL, "%d bytes have no room for the header", size)
	case f.pool.Gone():
		return 0, f.ctx.Check(op)
	case len(f.queue) == 0:
		return 0, unix.EAGAIN
	}
	packet := f.queue[0]
	if first := packet[:min(len(packet), f.headerSize+wire.MADSize)]; size < len(first) {
		return 0, cause.Refuse(op, unix.EINVAL, "%d bytes have no room for a MAD", size)
	} else if size < len(packet) {
		return 0, cmp.Or(c.Out(first, to), error(unix.ENOSPC))
	}
	if err := c.Out(packet, to); err != nil {
		return 0, err
	}
	f.dequeue()
	for f.out.SetReadable(false); len(f.queue) > 0 && f.out.Post(f.queue[0]); {
		f.dequeue()
	}
	return len(packet), nil
}

func (f *file) dequeue() {
	f.pool.HW().Give(len(f.queue[0]))
	f.queue[0], f.queue = nil, f.queue[1:]
}

func (f *file) Write(c chardev.Caller, from ib.Addr, size int) (int, error) {
	const op = "send MAD"
	if size < f.headerSize+wire.RMPPEnd {
		return 0, cause.Refuse(op, unix.EINVAL, "%d bytes are too few for the headers", size)
	} else if size > poolSize {
		return 0, cause.Refuse(op, unix.ENOMEM, "a message has at most %d bytes", poolSize)
	}
	b := make([]byte, size, max(size, f.headerSize+wire.MADSize))
	if err := c.In(b, from); err != nil {
		return 0, err
	}
	h := abi.Decode[abi.MADHeader](b[:f.headerSize])
	switch {
	case h.Agent >= maxAgents:
		return 0, cause.Refuse(op, unix.EINVAL, "agents are numbered below %d", maxAgents)
	case f.agents[h.Agent] == nil:
		return 0, cause.Refuse(op, unix.EIO, "there is no agent %d", h.Agent)
	}
	object := f.agents[h.Agent]
	agent, err := object.Use(op)
	if err != nil {
		return 0, err
	}
	m := &mad.Message{Bytes: b[f.headerSize:], Peer: peerOf(&h)}
	if !m.MAD().Method().IsResponse() {
		m.MAD().SetTID(agent.TID(uint32(m.MAD().TID())))
	}
	patience := mad.RetryPolicy{Timeout: time.Duration(max(0, int32(h.Timeout))) * time.Millisecond, Retries: int(int32(h.Retries))}
	return size, agent.Send(m, patience, func(response *mad.Message, err error) {
		switch {
		case object.Gone():
		case response != nil:
			f.received(h.Agent, response)
		case errors.Is(err, unix.ETIMEDOUT):
			h.Status = uint32(unix.ETIMEDOUT)
			f.enqueue(&h, m.Bytes[:wire.MADHeaderSize])
		}
	})
}

func peerOf(h *abi.MADHeader) mad.Peer {
	p := mad.Peer{QPN: ib.QPN(h.QPN.Value()), PKeyIndex: h.PKeyIndex}
	if p.DLID, p.SL, p.PathBits, p.Global = ib.LID(h.LID.Value()), h.SL, h.PathBits, h.Global != 0; p.Global {
		p.DGID, p.SGIDIndex, p.HopLimit, p.TrafficClass, p.FlowLabel = h.GID, h.GIDIndex, h.HopLimit, h.TrafficClass, h.FlowLabel.Value()
	}
	return p
}

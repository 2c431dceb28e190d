package uplink

// This file sends packets. They gather until the Loop is released, and then go in one sendmmsg. Consecutive packets
// of one length share a message, which the kernel or the network card cuts into datagrams (UDP_SEGMENT).

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/wire"
)

const (
	// Linux's limits on a message with UDP_SEGMENT.
	maxSegments    = 64
	maxMessageSize = 1<<16 - 1 - 48

	// outboxSize is how many bytes may gather. Beyond that, the receiver had better have something to work on.
	outboxSize = 128 << 10
	// longestWait is how long a full socket may hold up the fabric before packets are dropped.
	longestWait = 20 * time.Millisecond
)

// outbox has the packets that are yet to be sent.
type outbox struct {
	datagrams []byte
	runs      []run
	// unsegmented says that the interface has refused UDP_SEGMENT, as one without checksum offload may.
	unsegmented bool

	// The rest is working storage that saves allocating.
	payload []byte
	batch   batch
	framer  wire.Framer
}

// run is consecutive datagrams with the same IP header. All have the same length, but the last may be shorter.
type run struct {
	ip         wire.GRH
	start, end int // in datagrams
	segment    int // the length of the first
}

func (r *run) count() int { return (r.end - r.start + r.segment - 1) / r.segment }

// admits reports whether a datagram can be appended to the run.
func (r *run) admits(ip *wire.GRH, size int) bool {
	length := r.end - r.start
	return r.ip == *ip && size <= r.segment && length%r.segment == 0 &&
		r.count() < maxSegments && length+size <= maxMessageSize
}

// queue adds a burst's packets to the outbox.
func (s *socket) queue(burst *fabric.Packet) {
	o := &s.out
	o.payload = slices.Grow(o.payload[:0], burst.Payload.Len())[:burst.Payload.Len()]
	if burst.Payload.Read(o.payload) != nil {
		return
	}
	rest := o.payload
	for p := range burst.Singles() {
		if len(o.runs) == 0 {
			s.netdev.port.Node.Net.Defer(s)
		}
		o.add(&p.Headers, rest[:p.Payload.Len()])
		rest = rest[p.Payload.Len():]
		if len(o.datagrams) >= outboxSize {
			s.Run()
		}
	}
}

func (o *outbox) add(h *wire.Headers, payload []byte) {
	size := h.DatagramSize(len(payload))
	if len(o.runs) == 0 || o.unsegmented || !o.runs[len(o.runs)-1].admits(&h.GRH, size) {
		o.runs = append(o.runs, run{ip: h.GRH, start: len(o.datagrams), end: len(o.datagrams), segment: size})
	}
	r := &o.runs[len(o.runs)-1]
	// The kernel numbers the segments of a message from 0.
	envelope := wire.Envelope{SourcePort: wire.RoCEPort, Identification: uint16(r.count())}
	o.datagrams = o.framer.Append(o.datagrams, h, payload, envelope)
	r.end = len(o.datagrams)
}

// Run implements loop.Task. It sends what is in the outbox.
func (s *socket) Run() {
	o := &s.out
	if len(o.runs) == 0 {
		return
	}
	o.batch.messages = slices.Grow(o.batch.messages[:0], len(o.runs))[:len(o.runs)]
	for i := range o.runs {
		s.fill(&o.batch.messages[i], &o.runs[i])
	}
	patience := longestWait
	for sent := 0; sent < len(o.runs); {
		n, err := o.batch.send(s.fd, sent)
		if errors.Is(err, unix.EAGAIN) && patience > 0 {
			patience -= s.awaitRoom(patience)
		} else if err != nil {
			s.noteLoss(&o.runs[sent], err)
			n = 1
		}
		sent += n
	}
	o.datagrams = o.datagrams[:0]
	o.runs = o.runs[:0]
}

// awaitRoom waits until the socket can take more, or for some time. It returns how long it has waited.
func (s *socket) awaitRoom(longest time.Duration) time.Duration {
	start := time.Now()
	timeout := unix.NsecToTimespec(int64(longest))
	_, _ = unix.Ppoll([]unix.PollFd{{Fd: int32(s.fd), Events: unix.POLLOUT}}, &timeout, nil) // the next send tells
	return time.Since(start)
}

// fill makes the message of a run, and uses the memory that the message has.
func (s *socket) fill(m *message, r *run) {
	m.data = s.out.datagrams[r.start:r.end]
	m.setPeer(netip.AddrPortFrom(r.ip.DGID.Addr(), wire.RoCEPort))
	m.control = s.appendIPControls(m.control[:0], &r.ip)
	if r.count() > 1 {
		var size [2]byte
		binary.NativeEndian.PutUint16(size[:], uint16(r.segment))
		m.control = appendControl(m.control, unix.SOL_UDP, unix.UDP_SEGMENT, size[:])
	}
}

// noteLoss records why the kernel has not taken a run.
func (s *socket) noteLoss(r *run, err error) {
	why := err.Error()
	switch {
	case errors.Is(err, unix.EAGAIN):
		why = "the socket's send buffer stayed full"
	case errors.Is(err, unix.EMSGSIZE):
		why = "they exceed the MTU of the route; the QP needs a smaller path_mtu"
	case errors.Is(err, unix.EIO) && r.count() > 1:
		s.out.unsegmented = true
		why = "it cannot segment UDP, so from now on packets go one by one"
	}
	s.netdev.port.Node.Net.Causes.Addf("%s did not take packets from %v to %v: %s",
		s.netdev.Name(), r.ip.SGID.Addr(), r.ip.DGID.Addr(), why)
}

package cm

import (
	"context"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/verbs"
)

const (
	// maxDataWrites is how many writes of data may be outstanding. The send queue also has room
	// for the notices that free a whole ring, and for the one that ends the stream.
	maxDataWrites = 64
	sendDepth     = maxDataWrites + ringSize/chunkSize + 2
	recvDepth     = 2 * sendDepth
	// linger is how long Close waits for the peer's adapter to acknowledge what was written.
	linger = 5 * time.Second
)

// Stream is a [net.Conn] over an RC connection. It comes from [DialStream] or from the listener
// of [ListenStream], and its peer must be a Stream too. Each opens a device of its own, and
// registers half a MiB of memory.
type Stream struct {
	device   *verbs.Device
	qp       *verbs.QP
	in       *verbs.Region // the ring that the peer writes to
	out      *verbs.Region // the source of writes, at the offsets that they have in peerRing
	peerRing verbs.Remote
	conn     *Connection
	poller   sync.WaitGroup

	mu      sync.Mutex
	changed sync.Cond // is broadcast when anything below changes
	rings
	outstanding   int // send requests that have not completed
	readDeadline  deadline
	writeDeadline deadline
	err           error // the first that has broken the connection
	closed        bool
	endSent       bool
	writing       bool // a Write is under way, and others must wait so that its bytes stay together
}

// prepare makes the verbs objects of a stream on an adapter. free undoes that, also after a
// failure.
func (s *Stream) prepare(host *verbs.Host, adapter string) (err error) {
	s.changed.L = &s.mu
	s.device, err = host.Open(adapter)
	if err != nil {
		return err
	}
	pd, err := s.device.NewPD()
	if err != nil {
		return err
	}
	cq, err := s.device.NewCQ(sendDepth + recvDepth)
	if err != nil {
		return err
	}
	s.in, err = pd.Register(make([]byte, ringSize), verbs.LocalWrite|verbs.RemoteWrite)
	if err != nil {
		return err
	}
	s.out, err = pd.Register(make([]byte, ringSize), 0)
	if err != nil {
		return err
	}
	s.qp, err = pd.NewQP(verbs.QPConfig{CQ: cq, SendDepth: sendDepth, RecvDepth: recvDepth})
	if err != nil {
		return err
	}
	// A write with immediate data takes a receive, but needs no buffer in it.
	return s.qp.PostRecv(make([]verbs.Recv, recvDepth)...)
}

// start reads the peer's greeting from the connection, and starts to take completions.
func (s *Stream) start() (err error) {
	s.peerRing, err = parseGreeting(s.conn.PeerData())
	if err != nil {
		return err
	}
	s.poller.Go(s.pollCompletions)
	return nil
}

// free releases whatever the stream has got so far.
func (s *Stream) free() {
	if s.conn != nil {
		s.conn.Close()
	}
	if s.device != nil {
		s.device.Close()
	}
	s.poller.Wait()
}

// fail records the first error that breaks the connection. It ignores nil.
func (s *Stream) fail(err error) {
	if s.err == nil {
		s.err = err
	}
}

// pollCompletions takes completions until one fails, as a receive does when the connection ends.
func (s *Stream) pollCompletions() {
	cq := s.qp.Config().CQ
	var batch [32]verbs.Completion
	for {
		n, err := cq.Wait(context.Background(), batch[:])
		s.mu.Lock()
		for i := 0; i < n && err == nil; i++ {
			err = s.onCompletion(&batch[i])
		}
		s.fail(err)
		s.mu.Unlock()
		s.changed.Broadcast()
		if err != nil {
			return
		}
	}
}

func (s *Stream) onCompletion(c *verbs.Completion) error {
	switch {
	case c.Status == verbs.Flushed:
		return syscall.ECONNRESET
	case c.Status != verbs.Success:
		return c.Err()
	case !c.Received:
		s.outstanding--
		s.announceFreed()
		return nil
	}
	if err := s.apply(notice(c.Imm)); err != nil {
		return err
	}
	return s.qp.PostRecv(verbs.Recv{})
}

// post writes length bytes at an offset of the ring, with a notice. The caller must know that
// the send queue has room.
func (s *Stream) post(n notice, offset, length int) {
	s.outstanding++
	err := s.qp.PostSend(verbs.Send{
		Op:     verbs.OpWriteImm,
		Imm:    uint32(n),
		Spans:  []verbs.Span{s.out.Span(offset, length)},
		Remote: s.peerRing.Add(offset),
	})
	s.fail(err)
}

// announceFreed tells the peer what has been read, once that is worth a message. It leaves one
// place in the send queue for noticeEnd.
func (s *Stream) announceFreed() {
	count := s.read - s.announced
	if count < chunkSize || s.outstanding >= sendDepth-1 || s.peerEnded {
		return
	}
	s.announced = s.read
	s.post(noticeFreed|notice(count), 0, 0)
}

// wait returns nil once a condition holds, or else the reason why it never will.
func (s *Stream) wait(d *deadline, ready func() bool) error {
	for {
		switch {
		case s.closed:
			return net.ErrClosed
		case d.passed():
			return os.ErrDeadlineExceeded
		case ready():
			return nil
		case s.err != nil:
			return s.err
		}
		s.changed.Wait()
	}
}

// failed wraps an error as package net does. It returns nil for nil.
func (s *Stream) failed(op string, err error) error {
	if err == nil {
		return nil
	}
	return &net.OpError{Op: op, Net: network, Source: s.LocalAddr(), Addr: s.RemoteAddr(), Err: err}
}

func (s *Stream) isZero() bool { return s == nil || s.conn == nil }

// zeroStream returns the error of a call on a Stream that was neither dialled nor accepted.
func zeroStream(op string) error {
	return &net.OpError{Op: op, Net: network, Err: failed("use a stream", backend.ZeroValue("Stream"))}
}

// Read reads what the peer has written, waiting until there is something. It returns io.EOF once
// the peer has closed its side. What arrived before a failure can still be read.
func (s *Stream) Read(p []byte) (int, error) {
	if s.isZero() {
		return 0, zeroStream("read")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	canReturn := func() bool { return s.arrived > s.read || s.peerEnded || len(p) == 0 }
	if err := s.wait(&s.readDeadline, canReturn); err != nil {
		return 0, s.failed("read", err)
	}
	offset, n := s.readable()
	if n == 0 && len(p) > 0 {
		return 0, io.EOF
	}
	n = copy(p, s.in.Bytes()[offset:][:n])
	s.read += int64(n)
	s.announceFreed()
	return n, nil
}

// Write sends all of p, waiting while the peer is 256 KiB behind with its reading. As with TCP,
// it may return before the bytes have arrived.
func (s *Stream) Write(p []byte) (written int, err error) {
	if s.isZero() {
		return 0, zeroStream("write")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.wait(&s.writeDeadline, func() bool { return !s.writing }); err != nil {
		return 0, s.failed("write", err)
	}
	s.writing = true
	defer func() {
		s.writing = false
		s.changed.Broadcast()
	}()
	for written < len(p) {
		n, err := s.writeChunk(p[written:])
		if err != nil {
			return written, s.failed("write", err)
		}
		written += n
	}
	return written, nil
}

// writeChunk waits for room, and posts one RDMA write with as much of p as fits.
func (s *Stream) writeChunk(p []byte) (int, error) {
	if err := s.wait(&s.writeDeadline, func() bool { return s.endSent || s.canWrite() }); err != nil {
		return 0, err
	}
	if s.endSent {
		return 0, syscall.EPIPE
	}
	offset, room := s.writable()
	n := copy(s.out.Bytes()[offset:][:room], p)
	s.written += int64(n)
	s.post(noticeData|notice(n), offset, n)
	return n, nil
}

func (s *Stream) canWrite() bool {
	_, room := s.writable()
	return s.err == nil && room > 0 && s.outstanding < maxDataWrites
}

func (s *Stream) sendEnd() {
	if !s.endSent {
		s.endSent = true
		s.post(noticeEnd, 0, 0)
		s.changed.Broadcast()
	}
}

// CloseWrite ends this side's writing. The peer reads io.EOF after what has been written, and
// can go on writing itself.
func (s *Stream) CloseWrite() error {
	if s.isZero() {
		return zeroStream("close")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return s.failed("close", net.ErrClosed)
	}
	s.sendEnd()
	return nil
}

// Close waits up to five seconds for what has been written to reach the peer's memory, and then
// disconnects. Closing the stream again does nothing.
func (s *Stream) Close() error {
	if s.isZero() {
		return zeroStream("close")
	}
	s.mu.Lock()
	if s.closed {
		s.mu.Unlock()
		return nil
	}
	s.sendEnd()
	s.closed = true
	s.readDeadline.set(time.Time{}, s)
	s.changed.Broadcast()
	s.drain()
	s.mu.Unlock()
	s.free()
	return nil
}

// drain waits, for at most linger, until the outstanding requests have completed or failed.
func (s *Stream) drain() {
	s.writeDeadline.set(time.Now().Add(linger), s)
	for s.outstanding > 0 && s.err == nil && !s.writeDeadline.passed() {
		s.changed.Wait()
	}
	s.writeDeadline.set(time.Time{}, s)
}

// LocalAddr returns this end's IP address and port. Its network is "rdma".
func (s *Stream) LocalAddr() net.Addr {
	if s.isZero() {
		return nil
	}
	return addr(s.conn.LocalAddr())
}

// RemoteAddr returns the peer's IP address and port. Its network is "rdma".
func (s *Stream) RemoteAddr() net.Addr {
	if s.isZero() {
		return nil
	}
	return addr(s.conn.RemoteAddr())
}

const network = "rdma"

// addr is a net.Addr.
type addr netip.AddrPort

func (addr) Network() string  { return network }
func (a addr) String() string { return netip.AddrPort(a).String() }

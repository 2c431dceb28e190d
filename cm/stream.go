package cm

import (
	"cmp"
	"context"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/verbena-ib/verbena/verbs"
)

const (
	// dataWrites may be under way at once. The queue has room for the other notes besides.
	dataWrites = 64
	sendDepth  = dataWrites + ringSize/chunkSize + 2
	recvDepth  = 2 * sendDepth
	// linger is how long Close waits for the peer's adapter to take what was written.
	linger = 5 * time.Second
)

// Stream is a net.Conn over an RC connection, with half a MiB of registered memory.
// Its peer must be a Stream too.
type Stream struct {
	device  *verbs.Device
	qp      *verbs.QP
	in, out *verbs.Region // the peer's ring mirrors out
	peer    verbs.Remote
	conn    *Connection
	pumping sync.WaitGroup

	mu      sync.Mutex
	changed sync.Cond
	rings
	sending         int // requests that have not completed
	reads, writes   deadline
	err             error // that has broken the connection
	closed, endSent bool
	writing         bool // keeps the bytes of one Write together
}

// prepare makes all that a stream needs on an adapter. Closing its device undoes that.
func (s *Stream) prepare(host *verbs.Host, adapter string) (err error) {
	s.changed.L = &s.mu
	if s.device, err = host.Open(adapter); err != nil {
		return err
	}
	pd, pdErr := s.device.NewPD()
	cq, cqErr := s.device.NewCQ(sendDepth + recvDepth)
	if err := cmp.Or(pdErr, cqErr); err != nil {
		return err
	}
	var inErr, outErr error
	s.in, inErr = pd.Register(make([]byte, ringSize), verbs.LocalWrite|verbs.RemoteWrite)
	s.out, outErr = pd.Register(make([]byte, ringSize), 0)
	s.qp, err = pd.NewQP(verbs.QPConfig{CQ: cq, SendDepth: sendDepth, RecvDepth: recvDepth})
	if err := cmp.Or(inErr, outErr, err); err != nil {
		return err
	}
	return s.qp.PostRecv(make([]verbs.Recv, recvDepth)...)
}

// start runs a stream whose connection has been made, or frees one whose has not.
func (s *Stream) start(err error) (*Stream, error) {
	if err == nil {
		s.peer, err = parseGreeting(s.conn.PeerData())
	}
	if err != nil {
		s.free()
		return nil, err
	}
	s.pumping.Go(s.pump)
	return s, nil
}

func (s *Stream) free() {
	if s.conn != nil {
		s.conn.Close()
	}
	if s.device != nil {
		s.device.Close()
	}
	s.pumping.Wait()
}

// pump takes completions until one fails, as a receive does when the connection ends.
func (s *Stream) pump() {
	var batch [32]verbs.Completion
	for err := error(nil); err == nil; {
		var n int
		n, err = s.qp.Config().CQ.Wait(context.Background(), batch[:])
		s.mu.Lock()
		for i := 0; i < n && err == nil; i++ {
			err = s.completed(&batch[i])
		}
		s.err = cmp.Or(s.err, err)
		s.mu.Unlock()
		s.changed.Broadcast()
	}
}

func (s *Stream) completed(c *verbs.Completion) error {
	switch {
	case c.Status == verbs.Flushed:
		return syscall.ECONNRESET
	case c.Status != verbs.Success:
		return c.Err()
	case !c.Received:
		s.sending--
		s.announce()
		return nil
	}
	return cmp.Or(s.hear(note(c.Imm)), s.qp.PostRecv(verbs.Recv{}))
}

// post needs room in the queue.
func (s *Stream) post(kind note, count, at, length int) {
	s.sending++
	s.err = cmp.Or(s.err, s.qp.PostSend(verbs.Send{
		Op: verbs.OpWriteImm, Imm: uint32(kind | note(count)), Spans: []verbs.Span{s.out.Span(at, length)}, Remote: s.peer.Add(at),
	}))
}

// announce frees what has been read, once that is worth a message. It leaves room for the end.
func (s *Stream) announce() {
	if count := s.read - s.announced; count >= chunkSize && s.sending < sendDepth-1 && !s.ended {
		s.announced = s.read
		s.post(noteFreed, int(count), 0, 0)
	}
}

// wait returns once a condition holds, or with the reason why it never will.
func (s *Stream) wait(d *deadline, ready func() bool) error {
	for ; ; s.changed.Wait() {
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
	}
}

func (s *Stream) failed(op string, err error) error {
	if err == nil {
		return nil
	}
	return &net.OpError{Op: op, Net: network, Source: s.LocalAddr(), Addr: s.RemoteAddr(), Err: err}
}

// Read implements net.Conn. What came before a failure can still be read.
func (s *Stream) Read(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.wait(&s.reads, func() bool { return s.arrived > s.read || s.ended || len(p) == 0 }); err != nil {
		return 0, s.failed("read", err)
	}
	at, n := s.unread()
	if n == 0 && len(p) > 0 {
		return 0, io.EOF
	}
	n = copy(p, s.in.Bytes()[at:][:n])
	s.read += int64(n)
	s.announce()
	return n, nil
}

// Write implements net.Conn.
func (s *Stream) Write(p []byte) (written int, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err = s.wait(&s.writes, func() bool { return !s.writing }); err != nil {
		return 0, s.failed("write", err)
	}
	for s.writing = true; err == nil && written < len(p); {
		err = s.wait(&s.writes, func() bool { return s.endSent || s.err == nil && s.room() > 0 && s.sending < dataWrites })
		if err == nil && s.endSent {
			err = syscall.EPIPE
		} else if err == nil {
			at := int(s.written % ringSize)
			n := copy(s.out.Bytes()[at:][:s.room()], p[written:])
			s.written, written = s.written+int64(n), written+n
			s.post(noteData, n, at, n)
		}
	}
	s.writing = false
	s.changed.Broadcast()
	return written, s.failed("write", err)
}

func (s *Stream) sendEnd() {
	if !s.endSent {
		s.endSent = true
		s.post(noteEnd, 0, 0, 0)
		s.changed.Broadcast()
	}
}

// CloseWrite has the peer read io.EOF after what has been written.
func (s *Stream) CloseWrite() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return s.failed("close", net.ErrClosed)
	}
	s.sendEnd()
	return nil
}

// Close waits up to five seconds for what has been written to reach the peer's memory, and disconnects.
func (s *Stream) Close() error {
	s.mu.Lock()
	if s.closed {
		s.mu.Unlock()
		return nil
	}
	s.sendEnd()
	s.closed = true
	s.reads.set(time.Time{}, s)
	s.changed.Broadcast()
	for s.writes.set(time.Now().Add(linger), s); s.sending > 0 && s.err == nil && !s.writes.passed(); {
		s.changed.Wait()
	}
	s.writes.set(time.Time{}, s)
	s.mu.Unlock()
	s.free()
	return nil
}

// LocalAddr implements net.Conn.
func (s *Stream) LocalAddr() net.Addr { return addr(s.conn.LocalAddr()) }

// RemoteAddr implements net.Conn.
func (s *Stream) RemoteAddr() net.Addr { return addr(s.conn.RemoteAddr()) }

const network = "rdma"

type addr netip.AddrPort

func (addr) Network() string  { return network }
func (a addr) String() string { return netip.AddrPort(a).String() }

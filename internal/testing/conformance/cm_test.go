package conformance

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/net/nettest"

	"github.com/verbena-ib/verbena/cm"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
	"github.com/verbena-ib/verbena/verbs"
)

func (r *rig) addressWithPort(port uint16) string { return fmt.Sprint(r.address, ":", port) }

func (r *rig) dial(port uint16, data string) (e *end, c *cm.Connection, err error) {
	c, err = cm.Dial(r.ctx, r.host, r.addressWithPort(port), func(adapter string) (*verbs.QP, []byte, error) {
		e = r.open(adapter, verbs.QPConfig{})
		return e.QP, []byte(data), nil
	})
	return e, c, err
}

// rejectThenAccept rejects one request and accepts the next. It then expects one message, the
// peer's disconnection, and the listener to be closed.
func (r *rig) rejectThenAccept(l *cm.Listener) {
	r.ok(Must(l.Next(r.ctx)).Reject([]byte("busy")))

	request := Must(l.Next(r.ctx))
	b := r.open(request.Adapter(), verbs.QPConfig{})
	r.ok(b.PostRecv(verbs.Recv{Spans: b.span(0, 8)}, verbs.Recv{}))
	c := Must(request.Accept(r.ctx, b.QP, append([]byte("re "), request.Data()...)))
	r.want(request.Reject(nil), syscall.EINVAL, "answered")

	b.next()
	r.want(second(b.cq.Next(r.ctx)), verbs.Flushed, "")
	<-c.Done()
	r.ok(c.Close())
	r.want(second(l.Next(r.ctx)), verbs.ErrClosed, "")
}

func TestConnections(t *testing.T) {
	r := newRig(t)
	l := Must(cm.Listen(r.host, ":0"))
	var serving sync.WaitGroup
	serving.Go(func() { r.rejectThenAccept(l) })

	_, _, err := r.dial(l.Addr().Port(), "")
	if e, ok := errors.AsType[*cm.RejectError](err); !ok || !bytes.HasPrefix(e.Data, []byte("busy")) {
		t.Error(err)
	}
	a, c, err := r.dial(l.Addr().Port(), "hello")
	r.ok(err)
	if !bytes.HasPrefix(c.PeerData(), []byte("re hello\x00")) || c.RemoteAddr().Port() != l.Addr().Port() {
		t.Errorf("%q from %v", c.PeerData(), c.RemoteAddr())
	}
	r.ok(a.do(verbs.Send{Spans: a.span(0, 8)}))
	r.ok(c.Close(), c.Close(), l.Close())
	serving.Wait()
	_, _, err = r.dial(l.Addr().Port(), "")
	r.want(err, syscall.ECONNREFUSED, "nobody listens")
	_, _, err = r.dial(1, string(make([]byte, cm.MaxDialData+1)))
	r.want(err, syscall.EINVAL, "room for 56")
	r.want(second(cm.Listen(r.host, "no port")), syscall.EINVAL, "HOST:PORT")
}

// streams returns the two ends of a stream, and a function that closes both.
func (r *rig) streams() (a *cm.Stream, b net.Conn, stop func()) {
	l := Must(cm.ListenStream(r.host, r.address+":0"))
	a = Must(cm.DialStream(context.Background(), r.host, l.Addr().String())).(*cm.Stream)
	b = Must(l.Accept())
	r.ok(l.Close())
	if _, err := l.Accept(); !errors.Is(err, net.ErrClosed) {
		r.Error(err)
	}
	return a, b, func() { r.ok(a.Close(), b.Close()) }
}

func TestStreamsAreConns(t *testing.T) {
	r := newRig(t)
	nettest.TestConn(t, func() (net.Conn, net.Conn, func(), error) {
		a, b, stop := r.streams()
		return a, b, stop, nil
	})
}

func TestStreamsHoldWritersBackAndHalfClose(t *testing.T) {
	r := newRig(t)
	a, b, stop := r.streams()
	defer stop()
	const ringSize = 1 << 18
	sent := 0
	for {
		r.ok(a.SetWriteDeadline(time.Now().Add(50 * time.Millisecond)))
		n, err := a.Write(make([]byte, 1000))
		sent += n
		// On a busy machine a write can also time out before the ring is full.
		if errors.Is(err, os.ErrDeadlineExceeded) && sent >= ringSize {
			break
		}
	}
	r.ok(a.CloseWrite(), second(b.Write([]byte("bye"))))
	if got := Must(io.ReadAll(b)); len(got) != sent || sent != ringSize {
		t.Errorf("%d of %d bytes came", len(got), sent)
	}
	r.ok(b.Close())
	if string(Must(io.ReadAll(a))) != "bye" {
		t.Error("the answer was lost")
	}
}

// librdmacm allocates a PD when an id gets its adapter. If that fails, the event has the status -1,
// which is not -EPERM.
func TestAFailureInsideLibrdmacmKeepsItsErrno(t *testing.T) {
	r := newRig(t)
	if r.fabric != nil {
		t.Skip("an embedded fabric has no librdmacm")
	}
	r.change("fail alloc_pd --errno ENOMEM --on", nil)
	r.want(second(cm.Join(r.ctx, r.host, "", "239.1.2.3")), syscall.ENOMEM, "")
}

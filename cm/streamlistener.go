package cm

import (
	"context"
	"errors"
	"net"
	"sync"

	"github.com/verbena-ib/verbena/verbs"
)

// DialStream connects to a listener that [ListenStream] has made. The connection is a [*Stream].
func DialStream(ctx context.Context, host *verbs.Host, address string) (net.Conn, error) {
	s := new(Stream)
	if err := s.dial(ctx, host, address); err != nil {
		s.free()
		return nil, &net.OpError{Op: "dial", Net: network, Err: err}
	}
	return s, nil
}

func (s *Stream) dial(ctx context.Context, host *verbs.Host, address string) (err error) {
	s.conn, err = Dial(ctx, host, address, func(adapter string) (*verbs.QP, []byte, error) {
		if err := s.prepare(host, adapter); err != nil {
			return nil, nil, err
		}
		return s.qp, greeting(s.in.Remote()), nil
	})
	if err != nil {
		return err
	}
	return s.start()
}

// accept answers a request, and rejects it if it is not a stream's.
func (s *Stream) accept(ctx context.Context, host *verbs.Host, r *Request) (err error) {
	if _, err := parseGreeting(r.Data()); err != nil {
		return errors.Join(err, r.Reject(nil))
	}
	if err := s.prepare(host, r.Adapter()); err != nil {
		return errors.Join(err, r.Reject(nil))
	}
	s.conn, err = r.Accept(ctx, s.qp, greeting(s.in.Remote()))
	if err != nil {
		return err
	}
	return s.start()
}

// streamBacklog is how many streams may be connecting, or waiting for Accept.
const streamBacklog = 64

// streamListener is a net.Listener.
type streamListener struct {
	*Listener
	host    *verbs.Host
	ready   chan *Stream
	ctx     context.Context // ends with the listener, and its cause is Accept's error
	cancel  context.CancelCauseFunc
	workers sync.WaitGroup
}

// ListenStream listens for streams, at an address as [Listen] takes it. The connections that
// the listener accepts are of the type [*Stream].
func ListenStream(host *verbs.Host, address string) (net.Listener, error) {
	inner, err := Listen(host, address)
	if err != nil {
		return nil, &net.OpError{Op: "listen", Net: network, Err: err}
	}
	l := &streamListener{Listener: inner, host: host, ready: make(chan *Stream)}
	l.ctx, l.cancel = context.WithCancelCause(context.Background())
	l.workers.Go(l.serve)
	return l, nil
}

// serve answers requests side by side, so that a peer that has died holds up no other.
func (l *streamListener) serve() {
	backlog := make(chan struct{}, streamBacklog) // a semaphore
	for {
		backlog <- struct{}{}
		r, err := l.Next(l.ctx)
		if err != nil {
			l.cancel(err)
			return
		}
		l.workers.Go(func() {
			l.answer(r)
			<-backlog
		})
	}
}

// answer connects a stream, and hands it to Accept. A failure concerns only the peer.
func (l *streamListener) answer(r *Request) {
	s := new(Stream)
	if err := s.accept(l.ctx, l.host, r); err != nil {
		s.free()
		return
	}
	select {
	case l.ready <- s:
	case <-l.ctx.Done():
		s.free()
	}
}

func (l *streamListener) Accept() (net.Conn, error) {
	select {
	case s := <-l.ready:
		return s, nil
	case <-l.ctx.Done():
		return nil, &net.OpError{Op: "accept", Net: network, Addr: l.Addr(), Err: context.Cause(l.ctx)}
	}
}

func (l *streamListener) Addr() net.Addr { return addr(l.addr) }

func (l *streamListener) Close() error {
	l.cancel(net.ErrClosed)
	l.workers.Wait()
	return l.Listener.Close()
}

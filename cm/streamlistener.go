package cm

import (
	"context"
	"errors"
	"net"
	"sync"

	"github.com/verbena-ib/verbena/verbs"
)

// DialStream connects to a listener of ListenStream's. The connection is of the type *Stream.
func DialStream(ctx context.Context, host *verbs.Host, address string) (net.Conn, error) {
	s := new(Stream)
	var err error
	s.conn, err = Dial(ctx, host, address, func(adapter string) (*verbs.QP, []byte, error) {
		if err := s.prepare(host, adapter); err != nil {
			return nil, nil, err
		}
		return s.qp, greeting(s.in.Remote()), nil
	})
	if s, err = s.start(err); err != nil {
		return nil, &net.OpError{Op: "dial", Net: network, Err: err}
	}
	return s, nil
}

// streamBacklog is how many streams may be on their way to Accept.
const streamBacklog = 64

type streamListener struct {
	*Listener
	host    *verbs.Host
	ready   chan *Stream
	ctx     context.Context // ends with the listener
	end     context.CancelCauseFunc
	workers sync.WaitGroup
}

// ListenStream is Listen for streams. Its connections are of the type *Stream.
func ListenStream(host *verbs.Host, address string) (net.Listener, error) {
	inner, err := Listen(host, address)
	if err != nil {
		return nil, &net.OpError{Op: "listen", Net: network, Err: err}
	}
	l := &streamListener{Listener: inner, host: host, ready: make(chan *Stream)}
	l.ctx, l.end = context.WithCancelCause(context.Background())
	l.workers.Go(l.serve)
	return l, nil
}

// serve answers requests side by side, so that a peer that has died holds up no other.
func (l *streamListener) serve() {
	for places := make(chan struct{}, streamBacklog); ; {
		places <- struct{}{}
		r, err := l.Next(l.ctx)
		if err != nil {
			l.end(err)
			return
		}
		l.workers.Go(func() {
			defer func() { <-places }()
			if s, err := l.answer(r); err == nil {
				select {
				case l.ready <- s:
				case <-l.ctx.Done():
					s.free()
				}
			}
		})
	}
}

func (l *streamListener) answer(r *Request) (*Stream, error) {
	s := new(Stream)
	_, err := parseGreeting(r.Data())
	if err == nil {
		err = s.prepare(l.host, r.Adapter())
	}
	if err != nil {
		return s.start(errors.Join(err, r.Reject(nil)))
	}
	s.conn, err = r.Accept(l.ctx, s.qp, greeting(s.in.Remote()))
	return s.start(err)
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
	l.end(net.ErrClosed)
	l.workers.Wait()
	return l.Listener.Close()
}

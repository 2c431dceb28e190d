package cm

import (
	"context"
	"net/netip"
	"sync/atomic"
	"syscall"

	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/rdmacm"
	"github.com/verbena-ib/verbena/verbs"
)

// Listener takes requests for connections.
type Listener struct {
	id   backend.ID
	addr netip.AddrPort
}

// Listen listens at an address. Without a host, that is any IPv4 one, on every adapter
// that the machine has or gets. Port 0 is any that is free.
func Listen(host *verbs.Host, address string) (*Listener, error) {
	id, at, err := newID(context.Background(), host, address)
	if err == nil {
		if err = id.Listen(at); err != nil {
			id.Close()
		}
	}
	if err != nil {
		return nil, failed("listen at "+address, err)
	}
	return &Listener{id, id.Route().Local}, nil
}

// Addr returns the listener's address.
func (l *Listener) Addr() netip.AddrPort { return l.addr }

// Next waits for a request, which must then be accepted or rejected.
func (l *Listener) Next(ctx context.Context) (*Request, error) {
	e, err := await(ctx, l.id, rdmacm.ConnectRequest)
	if e.Type == rdmacm.DeviceRemoval {
		l.id.Events().End(err)
	}
	if err != nil {
		return nil, failed("wait for a request", err)
	}
	return &Request{id: e.Child, offer: e.Offer, route: e.Child.Route()}, nil
}

// Close stops listening, and rejects the requests that Next has not returned.
func (l *Listener) Close() error {
	l.id.Close()
	return nil
}

// Request is a peer's wish for a connection.
type Request struct {
	id       backend.ID
	offer    backend.Offer
	route    backend.Route
	answered atomic.Bool
}

// Adapter returns the name of the one that the request came to.
func (r *Request) Adapter() string { return r.route.Adapter }

// RemoteAddr returns the peer's address.
func (r *Request) RemoteAddr() netip.AddrPort { return r.route.Remote }

// Data returns the private data that the peer dialled with.
func (r *Request) Data() []byte { return r.offer.Data }

func (r *Request) claim(op string) error {
	if r.answered.Swap(true) {
		return failed(op, cause.Refuse("", syscall.EINVAL, "the request has been answered"))
	}
	return nil
}

// Accept connects a new RC QP on the request's adapter. If it fails, the peer is rejected.
func (r *Request) Accept(ctx context.Context, qp *verbs.QP, data []byte) (*Connection, error) {
	if err := r.claim("accept"); err != nil {
		return nil, err
	}
	c := &Connection{id: r.id, qp: qp, data: r.offer.Data}
	offer, err := c.offer(data)
	if offer = agreed(offer, r.offer); err == nil {
		err = checkData(data, MaxAcceptData)
	}
	if err == nil {
		err = c.ready(offer)
	}
	if err == nil {
		err = r.id.Accept(offer)
	}
	if err == nil {
		_, err = await(ctx, r.id, rdmacm.Established)
	}
	return c.start("accept", err)
}

// Reject refuses the request.
func (r *Request) Reject(data []byte) error {
	if err := r.claim("reject"); err != nil {
		return err
	}
	defer r.id.Close() // which rejects too, without the data
	if err := checkData(data, MaxRejectData); err != nil {
		return failed("reject", err)
	}
	return failed("reject", r.id.Reject(data))
}

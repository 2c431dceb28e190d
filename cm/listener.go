package cm

import (
	"context"
	"net/netip"
	"sync/atomic"

	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/core/rdmacm"
	"github.com/verbena-ib/verbena/verbs"
)

// Listener receives connection requests at an address.
type Listener struct {
	id   backend.ID
	addr netip.AddrPort
}

// Listen starts listening at an address. If the address has no host, as in ":7471", it listens
// at every IPv4 address, on all the adapters that the machine has or later gets. Port 0 chooses
// a free port, which [Listener.Addr] tells.
func Listen(host *verbs.Host, address string) (*Listener, error) {
	op := "listen at " + address
	at, err := parseAddress(context.Background(), host, address)
	if err != nil {
		return nil, failed(op, err)
	}
	id, err := backendOf(host).NewID(rdmacm.SpaceTCP)
	if err != nil {
		return nil, failed(op, err)
	}
	if err := id.Listen(at); err != nil {
		id.Close()
		return nil, failed(op, err)
	}
	return &Listener{id: id, addr: id.Route().Local}, nil
}

func (l *Listener) isZero() bool { return l == nil || l.id == nil }

// Addr returns the address that the listener is bound to.
func (l *Listener) Addr() netip.AddrPort { return l.addr }

// Next waits for a connection request, which the caller must then accept or reject.
func (l *Listener) Next(ctx context.Context) (*Request, error) {
	const op = "wait for a request"
	if l.isZero() {
		return nil, failed(op, backend.ZeroValue("Listener"))
	}
	e, err := await(ctx, l.id, rdmacm.ConnectRequest)
	if e.Type == rdmacm.DeviceRemoval {
		l.id.Events().End(err) // so that other calls fail too
	}
	if err != nil {
		return nil, failed(op, err)
	}
	return &Request{id: e.Child, peer: e.ConnParams, route: e.Child.Route()}, nil
}

// Close stops listening, and rejects the requests that Next has not yet returned. Connections
// that have been accepted are not affected.
func (l *Listener) Close() error {
	if l.isZero() {
		return failed("close", backend.ZeroValue("Listener"))
	}
	l.id.Close()
	return nil
}

// Request is an incoming connection request (a CM REQ). It must be answered once, by
// [Request.Accept] or [Request.Reject].
type Request struct {
	id       backend.ID
	peer     backend.ConnParams
	route    backend.Route
	answered atomic.Bool
}

// Adapter returns the name of the adapter that the request arrived at.
func (r *Request) Adapter() string { return r.route.Adapter }

// RemoteAddr returns the peer's address.
func (r *Request) RemoteAddr() netip.AddrPort { return r.route.Remote }

// Data returns the private data that the peer dialled with, padded with zeros.
func (r *Request) Data() []byte { return r.peer.Data }

// markAnswered succeeds only once.
func (r *Request) markAnswered() error {
	if r == nil || r.id == nil {
		return backend.ZeroValue("Request")
	}
	if r.answered.Swap(true) {
		return invalid("the request has been answered")
	}
	return nil
}

// Accept connects a new RC QP, which must be on the request's adapter, and sends the peer up to
// [MaxAcceptData] bytes of private data. It returns when the peer has confirmed the connection.
// If it fails, the request is rejected.
func (r *Request) Accept(ctx context.Context, qp *verbs.QP, data []byte) (*Connection, error) {
	const op = "accept"
	if err := r.markAnswered(); err != nil {
		return nil, failed(op, err)
	}
	c := &Connection{id: r.id, qp: qp, peerData: r.peer.Data}
	if err := c.accept(ctx, r.peer, data); err != nil {
		r.id.Close()
		return nil, failed(op, err)
	}
	c.start()
	return c, nil
}

// accept is the passive side of the handshake: it sends a REP, and waits for the RTU.
func (c *Connection) accept(ctx context.Context, peer backend.ConnParams, data []byte) error {
	own, err := c.ownParams(data, MaxAcceptData)
	if err != nil {
		return err
	}
	own = negotiate(own, peer)
	if err := c.moveToRTS(own); err != nil {
		return err
	}
	if err := c.id.Accept(own); err != nil {
		return err
	}
	_, err = await(ctx, c.id, rdmacm.Established)
	return err
}

// Reject refuses the request, and sends the peer up to [MaxRejectData] bytes of private data.
func (r *Request) Reject(data []byte) error {
	const op = "reject"
	if err := r.markAnswered(); err != nil {
		return failed(op, err)
	}
	defer r.id.Close() // which also rejects, but without the data
	if err := checkData(data, MaxRejectData); err != nil {
		return failed(op, err)
	}
	return failed(op, r.id.Reject(data))
}

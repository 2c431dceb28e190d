package cm

import (
	"context"
	"net/netip"

	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/core/rdmacm"
	"github.com/verbena-ib/verbena/verbs"
)

// Dial connects to a listener. The address decides which adapter is used, so Dial first finds
// that out, and then calls prepare with its name. prepare must return a new RC QP on that
// adapter, and may return up to [MaxDialData] bytes of private data for the listener. When Dial
// returns, the QP is ready to send. It is the caller's to close, also if Dial fails.
func Dial(
	ctx context.Context,
	host *verbs.Host,
	address string,
	prepare func(adapter string) (qp *verbs.QP, data []byte, err error),
) (*Connection, error) {
	op := "dial " + address
	if prepare == nil {
		return nil, failed(op, invalid("it needs a function that prepares a QP"))
	}
	to, err := parseAddress(ctx, host, address)
	if err != nil {
		return nil, failed(op, err)
	}
	id, err := backendOf(host).NewID(rdmacm.SpaceTCP)
	if err != nil {
		return nil, failed(op, err)
	}
	c := &Connection{id: id}
	if err := c.dial(ctx, to, prepare); err != nil {
		id.Close()
		return nil, failed(op, err)
	}
	c.start()
	return c, nil
}

func (c *Connection) dial(
	ctx context.Context, to netip.AddrPort, prepare func(string) (*verbs.QP, []byte, error),
) error {
	if err := resolveAddr(ctx, c.id, netip.Addr{}, to); err != nil {
		return err
	}
	if err := resolveRoute(ctx, c.id); err != nil {
		return err
	}
	qp, data, err := prepare(c.id.Route().Adapter)
	if err != nil {
		return err
	}
	c.qp = qp
	return c.connect(ctx, data)
}

// resolveAddr binds an id to the port that leads to an address. from may be the zero Addr.
func resolveAddr(ctx context.Context, id backend.ID, from netip.Addr, to netip.AddrPort) error {
	if err := id.ResolveAddr(from, to, resolveTimeout); err != nil {
		return err
	}
	_, err := await(ctx, id, rdmacm.AddrResolved)
	return err
}

// resolveRoute asks the subnet administrator for a path to the address that was resolved.
func resolveRoute(ctx context.Context, id backend.ID) error {
	if err := id.ResolveRoute(resolveTimeout); err != nil {
		return err
	}
	_, err := await(ctx, id, rdmacm.RouteResolved)
	return err
}

// connect is the active side of the handshake: it sends a REQ, gets a REP and sends an RTU.
func (c *Connection) connect(ctx context.Context, data []byte) error {
	own, err := c.ownParams(data, MaxDialData)
	if err != nil {
		return err
	}
	if err := c.id.Connect(own); err != nil {
		return err
	}
	reply, err := await(ctx, c.id, rdmacm.ConnectResponse)
	if err != nil {
		return err
	}
	c.peerData = reply.Data
	if err := c.moveToRTS(negotiate(own, reply.ConnParams)); err != nil {
		return err
	}
	return c.id.Establish()
}

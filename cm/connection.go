package cm

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"syscall"
	"time"

	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/rdmacm"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/verbs"
)

// Connection joins a QP to its peer. When it ends, from either side, the QP goes to the
// error state. The QP stays its maker's to close.
type Connection struct {
	id    backend.ID
	qp    *verbs.QP
	route backend.Route
	data  []byte
	done  chan struct{}
}

// Dial connects to a listener. Once it knows which adapter leads there, it calls prepare
// for a new RC QP on that adapter, and for the private data, which may be nil.
func Dial(ctx context.Context, host *verbs.Host, address string, prepare func(adapter string) (qp *verbs.QP, data []byte, err error)) (*Connection, error) {
	id, to, err := newID(ctx, host, address)
	if err != nil {
		return nil, failed("dial "+address, err)
	}
	c := &Connection{id: id}
	var data []byte
	if err = resolve(ctx, id, to); err == nil {
		c.qp, data, err = prepare(id.Route().Adapter)
	}
	if err == nil {
		err = c.connect(ctx, data)
	}
	return c.start("dial "+address, err)
}

func resolve(ctx context.Context, id backend.ID, to netip.AddrPort) error {
	const patience = 2 * time.Second
	err := id.ResolveAddr(to, patience)
	if err == nil {
		_, err = await(ctx, id, rdmacm.AddrResolved)
	}
	if err == nil {
		err = id.ResolveRoute(patience)
	}
	if err == nil {
		_, err = await(ctx, id, rdmacm.RouteResolved)
	}
	return err
}

// offer checks the QP, and says what it can do.
func (c *Connection) offer(data []byte) (backend.Offer, error) {
	const mostReads = 16
	if adapter := c.id.Route().Adapter; c.qp == nil || c.qp.Device().Name() != adapter || c.qp.Config().Transport != verbs.RC {
		return backend.Offer{}, cause.Refuse("", syscall.EINVAL, "the connection needs an RC QP on %s", adapter)
	}
	reads := uint8(min(c.qp.Device().Limits().Reads, mostReads))
	return backend.Offer{QPN: ib.QPN(c.qp.Num()), ReadsIn: reads, ReadsOut: reads, SRQ: c.qp.Config().SRQ != nil, Data: data}, nil
}

func (c *Connection) connect(ctx context.Context, data []byte) error {
	offer, err := c.offer(data)
	if err = cmp.Or(err, checkData(data, MaxDialData)); err == nil {
		err = c.id.Connect(offer)
	}
	if err != nil {
		return err
	}
	response, err := await(ctx, c.id, rdmacm.ConnectResponse)
	if c.data = response.Data; err == nil {
		err = c.ready(agreed(offer, response.Offer))
	}
	if err != nil {
		return err
	}
	return c.id.Confirm()
}

func agreed(own, peer backend.Offer) backend.Offer {
	own.ReadsIn, own.ReadsOut = min(own.ReadsIn, peer.ReadsIn), min(own.ReadsOut, peer.ReadsOut)
	return own
}

// ready takes the QP from Init to RTS.
func (c *Connection) ready(o backend.Offer) error {
	init, initErr := c.id.Attr(ib.StateInit)
	recv, recvErr := c.id.Attr(ib.StateRTR)
	send, sendErr := c.id.Attr(ib.StateRTS)
	if err := cmp.Or(initErr, recvErr, sendErr); err != nil {
		return err
	}
	p := &recv.Path
	a := verbs.Attr{
		Port: verbs.PortNum(init.Port), PKeyIndex: init.PKeyIndex, MTU: verbs.MTU(recv.MTU.Bytes()), PeerQP: verbs.QPN(recv.DestQP),
		RecvPSN: verbs.PSN(recv.RecvPSN), SendPSN: verbs.PSN(send.SendPSN), ReadsIn: o.ReadsIn, ReadsOut: o.ReadsOut,
		Timeout: cmp.Or(c.qp.Config().Timeout, send.Timeout.Duration()), Retries: send.Retries, RNRRetries: send.RNRRetries, RNRWait: 80 * time.Microsecond,
		Path: verbs.Path{
			Port: verbs.PortNum(p.Port), LID: verbs.LID(p.DLID), SL: verbs.SL(p.SL), PathBits: p.PathBits, StaticRate: p.StaticRate, Global: p.Global,
			GID: verbs.GID(p.DGID), GIDIndex: p.SGIDIndex, HopLimit: p.HopLimit, TrafficClass: p.TrafficClass, FlowLabel: p.FlowLabel,
		},
	}
	masks := [...]verbs.AttrMask{
		verbs.StateInit: verbs.AttrPort | verbs.AttrPKeyIndex,
		verbs.StateRTR:  verbs.AttrPath | verbs.AttrMTU | verbs.AttrPeerQP | verbs.AttrRecvPSN | verbs.AttrReadsIn | verbs.AttrRNRWait,
		verbs.StateRTS:  verbs.AttrSendPSN | verbs.AttrTimeout | verbs.AttrRetries | verbs.AttrRNRRetries | verbs.AttrReadsOut,
	}
	for a.State = verbs.StateInit; a.State <= verbs.StateRTS; a.State++ {
		if err := c.qp.Modify(a, verbs.AttrState|masks[a.State]); err != nil {
			return err
		}
	}
	return nil
}

// start ends a connection that could not be made, or else watches for its end.
func (c *Connection) start(op string, err error) (*Connection, error) {
	if err != nil {
		c.id.Close()
		return nil, failed(op, err)
	}
	c.route, c.done = c.id.Route(), make(chan struct{})
	go func() {
		defer close(c.done)
		_, err := await(context.Background(), c.id, rdmacm.Disconnected)
		// Both fail only for what has gone already.
		if _ = c.qp.Modify(verbs.Attr{State: verbs.StateError}, verbs.AttrState); !errors.Is(err, verbs.ErrClosed) {
			_ = c.id.Disconnect()
		}
	}()
	return c, nil
}

// PeerData returns the private data that the peer dialled or accepted with.
func (c *Connection) PeerData() []byte { return c.data }

// LocalAddr returns this end's address.
func (c *Connection) LocalAddr() netip.AddrPort { return c.route.Local }

// RemoteAddr returns the peer's address.
func (c *Connection) RemoteAddr() netip.AddrPort { return c.route.Remote }

// Done is closed when the connection has ended. A cut link alone does not end it.
func (c *Connection) Done() <-chan struct{} { return c.done }

// Close disconnects, and frees the connection. It is needed after Done too.
func (c *Connection) Close() error {
	_ = c.id.Disconnect() // it may have ended
	c.id.Close()
	<-c.done
	return nil
}

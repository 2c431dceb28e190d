package cm

import (
	"cmp"
	"context"
	"errors"
	"net/netip"

	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/core/rdmacm"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/verbs"
)

// Connection is an established connection between a local RC QP and a peer's. When either side
// ends it, the QP goes to the error state, which flushes its requests. The QP is not closed with
// the connection: that is left to whoever made it.
type Connection struct {
	id       backend.ID
	qp       *verbs.QP
	route    backend.Route
	peerData []byte
	done     chan struct{}
}

// ownParams checks the QP and the private data, and returns what this end tells its peer.
func (c *Connection) ownParams(data []byte, maxData int) (backend.ConnParams, error) {
	if adapter := c.id.Route().Adapter; !isRCOn(c.qp, adapter) {
		return backend.ConnParams{}, invalid("the connection needs an RC QP on %s", adapter)
	}
	if err := checkData(data, maxData); err != nil {
		return backend.ConnParams{}, err
	}
	reads := uint8(min(c.qp.Device().Limits().Reads, backend.MaxReads))
	return backend.ConnParams{
		QPN:      ib.QPN(c.qp.Num()),
		ReadsIn:  reads,
		ReadsOut: reads,
		SRQ:      c.qp.Config().SRQ != nil,
		Data:     data,
	}, nil
}

func isRCOn(qp *verbs.QP, adapter string) bool {
	if qp == nil || qp.Device() == nil {
		return false
	}
	return qp.Device().Name() == adapter && qp.Config().Transport == verbs.RC
}

// negotiate lowers this end's limits on outstanding reads to what the peer can do.
func negotiate(own, peer backend.ConnParams) backend.ConnParams {
	own.ReadsIn = min(own.ReadsIn, peer.ReadsIn)
	own.ReadsOut = min(own.ReadsOut, peer.ReadsOut)
	return own
}

// moveToRTS gives the QP the connection's attributes, on its way from Init through RTR to RTS.
func (c *Connection) moveToRTS(params backend.ConnParams) error {
	a, err := c.qpAttr(params)
	if err != nil {
		return err
	}
	const (
		toInit = verbs.AttrPort | verbs.AttrPKeyIndex
		toRTR  = verbs.AttrPath | verbs.AttrMTU | verbs.AttrPeerQP | verbs.AttrRecvPSN |
			verbs.AttrReadsIn | verbs.AttrRNRWait
		toRTS = verbs.AttrSendPSN | verbs.AttrTimeout | verbs.AttrRetries | verbs.AttrRNRRetries |
			verbs.AttrReadsOut
	)
	move := func(to verbs.State, mask verbs.AttrMask) error {
		a.State = to
		return c.qp.Modify(a, verbs.AttrState|mask)
	}
	if err := move(verbs.StateInit, toInit); err != nil {
		return err
	}
	if err := move(verbs.StateRTR, toRTR); err != nil {
		return err
	}
	return move(verbs.StateRTS, toRTS)
}

// qpAttr gathers the attributes that the connection manager has for each of the three states.
func (c *Connection) qpAttr(params backend.ConnParams) (verbs.Attr, error) {
	init, err := c.id.Attr(ib.StateInit)
	if err != nil {
		return verbs.Attr{}, err
	}
	rtr, err := c.id.Attr(ib.StateRTR)
	if err != nil {
		return verbs.Attr{}, err
	}
	rts, err := c.id.Attr(ib.StateRTS)
	if err != nil {
		return verbs.Attr{}, err
	}
	return verbs.Attr{
		Port:       verbs.PortNum(init.Port),
		PKeyIndex:  init.PKeyIndex,
		Path:       pathOf(rtr.Path),
		MTU:        verbs.MTU(rtr.MTU.Bytes()),
		PeerQP:     verbs.QPN(rtr.DestQP),
		RecvPSN:    verbs.PSN(rtr.RecvPSN),
		SendPSN:    verbs.PSN(rts.SendPSN),
		ReadsIn:    params.ReadsIn,
		ReadsOut:   params.ReadsOut,
		Timeout:    cmp.Or(c.qp.Config().Timeout, rts.Timeout.Duration()),
		RNRWait:    backend.RNRWait,
		Retries:    rts.Retries,
		RNRRetries: rts.RNRRetries,
	}, nil
}

func pathOf(p ib.Path) verbs.Path {
	return verbs.Path{
		Port:         verbs.PortNum(p.Port),
		LID:          verbs.LID(p.DLID),
		SL:           verbs.SL(p.SL),
		PathBits:     p.PathBits,
		StaticRate:   p.StaticRate,
		Global:       p.Global,
		GID:          verbs.GID(p.DGID),
		GIDIndex:     p.SGIDIndex,
		HopLimit:     p.HopLimit,
		TrafficClass: p.TrafficClass,
		FlowLabel:    p.FlowLabel,
	}
}

// start records the route of a connection that has been established, and watches for its end.
func (c *Connection) start() {
	c.route = c.id.Route()
	c.done = make(chan struct{})
	go c.awaitEnd()
}

func (c *Connection) awaitEnd() {
	defer close(c.done)
	_, err := await(context.Background(), c.id, rdmacm.Disconnected)
	// These two calls fail only for a QP or a connection that has already gone.
	_ = c.qp.Modify(verbs.Attr{State: verbs.StateError}, verbs.AttrState)
	if !errors.Is(err, verbs.ErrClosed) {
		_ = c.id.Disconnect()
	}
}

// PeerData returns the private data that the peer dialled or accepted with, padded with zeros.
func (c *Connection) PeerData() []byte { return c.peerData }

// LocalAddr returns this end's address.
func (c *Connection) LocalAddr() netip.AddrPort { return c.route.Local }

// RemoteAddr returns the peer's address.
func (c *Connection) RemoteAddr() netip.AddrPort { return c.route.Remote }

// Done returns a channel that is closed when the connection has ended: either side has
// disconnected, or the local adapter has been removed. A link that goes down does not end it.
func (c *Connection) Done() <-chan struct{} { return c.done }

// Close disconnects, and frees the connection. It must be called even if the connection has
// already ended.
func (c *Connection) Close() error {
	if c == nil || c.id == nil {
		return failed("close", backend.ZeroValue("Connection"))
	}
	_ = c.id.Disconnect() // it may have ended
	c.id.Close()
	<-c.done
	return nil
}

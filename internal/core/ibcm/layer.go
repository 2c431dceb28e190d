// Package ibcm is InfiniBand's communication manager, the CM (IBA chapter 12, and cm.c in Linux).
// The CMs of two adapters exchange MADs on QP1 to agree on the attributes of a pair of QPs, and
// leave it to their users to apply those:
//
//	active side                     passive side
//	Connect        ---- REQ --->    the listener is called
//	(event)        <--- REP ----    Accept
//	Confirm        ---- RTU --->    (event)
//
//	Disconnect     ---- DREQ -->    (event)
//	(event)        <--- DREP ---    Disconnect
//
// Start with the state machine in state.go. active.go and passive.go have the two sides of the
// handshake, reject.go and disconnect.go the two ways to end, and sidr.go finds the QP of a
// datagram service. A REQ may carry an alternate path, but LAP and APR, which load one later, are
// not implemented.
//
// Everything here needs the fabric's Loop held, and callbacks have it.
package ibcm

import (
	"fmt"
	"syscall"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/core/mad"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// Verdict is a listener's response to an incoming REQ or SIDR_REQ.
type Verdict uint8

const (
	// Taken means that the listener has set the connection's Handler, and will accept or reject.
	Taken Verdict = iota
	// Busy drops the request unanswered, so that the peer retries it. The listener has recorded
	// the cause.
	Busy
	// NoListener rejects the request as if nobody listened for its service ID.
	NoListener
)

// serviceKey identifies a listener. All adapters of a host share their service IDs.
type serviceKey struct {
	host    *device.Host
	service ib.ServiceID
}

// Layer is the device.Client that runs a CM on every adapter of a fabric.
type Layer struct {
	mad        *mad.Layer
	managers   map[*device.Device]*manager
	listeners  map[serviceKey]func(*Conn) Verdict
	lastID     wire.CommID
	listsWaits bool // the fabric's cause log has l.waits as a source
}

// New returns a layer that sends and receives through the given MAD layer.
func New(m *mad.Layer) *Layer {
	return &Layer{
		mad:       m,
		managers:  map[*device.Device]*manager{},
		listeners: map[serviceKey]func(*Conn) Verdict{},
	}
}

// Listen calls listener with each request for a service ID that reaches any adapter of a host,
// including adapters that are added later, until stop is called.
func (l *Layer) Listen(
	h *device.Host, service ib.ServiceID, listener func(*Conn) Verdict,
) (stop func(), err error) {
	key := serviceKey{host: h, service: service}
	if l.listeners[key] != nil {
		return nil, cause.Refuse("listen", syscall.EADDRINUSE,
			"%s already has a listener for service %#x", h.Name, uint64(service))
	}
	l.listeners[key] = listener
	return func() { delete(l.listeners, key) }, nil
}

// Connections returns how many connection ends exist on the fabric, including those in timewait.
func (l *Layer) Connections() int {
	n := 0
	for _, m := range l.managers {
		n += len(m.conns)
	}
	return n
}

// Attach implements device.Client. Detaching drops the adapter's connections without a message to
// their peers or an event for their users, who learn of the removal from the device.
func (l *Layer) Attach(d *device.Device) (detach func(), err error) {
	ctx, err := d.Open(device.Owner{Client: "ib_cm"}, hca.Local{}, nil)
	if err != nil {
		return nil, err
	}
	m := &manager{
		Layer:  l,
		device: d,
		net:    d.Adapter.Node.Net,
		agents: map[ib.PortNum]*mad.Endpoint{},
	}
	for _, port := range d.Ports() {
		m.agents[port.Num], err = l.mad.Port(port).RegisterOwn(ctx, mad.Registration{
			QP:      ib.QP1,
			Class:   wire.ClassCM,
			Version: wire.CMVersion,
			Methods: mad.MethodsOf(wire.MethodSend),
			Receive: func(message *mad.Message) { m.receive(port, message) },
		})
		if err != nil {
			ctx.Close()
			return nil, fmt.Errorf("port %d: %w", port.Num, err)
		}
		port.SetCapability(ib.CapConnections, true)
	}
	l.managers[d] = m
	if !l.listsWaits {
		l.listsWaits = true
		m.net.Causes.AddSource(l.waits)
	}
	return func() {
		for _, c := range m.conns {
			if c.state == dreqSent && ctx.IsUnloading() {
				m.net.ForgoResponse(m.agents[c.peer.Port].Port.Settings().LID, c.lastSent.TID())
			}
			c.release()
		}
		ctx.Close()
		delete(l.managers, d)
	}, nil
}

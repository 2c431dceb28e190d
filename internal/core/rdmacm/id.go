package rdmacm

import (
	"fmt"
	"slices"
	"strings"
	"syscall"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/core/ibcm"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// EventType is what has happened to an id, with the values that Linux has.
type EventType uint32

// The events.
const (
	AddrResolved EventType = iota
	AddrError
	RouteResolved
	RouteError
	ConnectRequest
	ConnectResponse
	ConnectError
	Unreachable
	Rejected
	Established
	Disconnected
	DeviceRemoval
	MulticastJoin
	MulticastError
	_
	TimeWaitExit
)

// Name returns the event's name in librdmacm, less RDMA_CM_EVENT_.
func (t EventType) Name() string {
	return [...]string{
		"ADDR_RESOLVED", "ADDR_ERROR", "ROUTE_RESOLVED", "ROUTE_ERROR", "CONNECT_REQUEST", "CONNECT_RESPONSE",
		"CONNECT_ERROR", "UNREACHABLE", "REJECTED", "ESTABLISHED", "DISCONNECTED", "DEVICE_REMOVAL",
		"MULTICAST_JOIN", "MULTICAST_ERROR", "ADDR_CHANGE", "TIMEWAIT_EXIT",
	}[t]
}

// Event is something that has happened to an id.
type Event struct {
	Type EventType
	// Err is the cause of a failure. Where the peer has refused, Status is its number for why.
	Err    error
	Status int
	// Params is what the peer has said, with its resources and depth turned into this end's.
	Params ibcm.Params
	Path   ib.Path     // to a datagram service or a group
	Child  *ID         // of a ConnectRequest
	Group  *Membership // of a multicast event
}

// Handler takes an id's events.
type Handler func(Event)

// State is how far an id has come, with the values that `rdma resource` knows.
type State uint8

const (
	idle State = iota
	resolvingAddr
	addrResolved
	resolvingRoute
	routeResolved
	connected // or connecting
	disconnected
	bound
	listening
	removed
	destroyed
)

// Options are an id's settings.
type Options struct {
	ReuseAddr  bool
	FamilyOnly *bool // whether a wildcard hears only its own family; by default, only IPv4's
	TOS        uint8 // it is kept, but there is only one class of service
	AckTimeout *ib.AckTimeout
}

// ID is an end point: it is bound, and then listens or connects.
type ID struct {
	Handler   Handler
	Space     Space
	Transport wire.Transport
	Src, Dst  Addr
	Interface        // zero until it is tied to an adapter
	PeerGID   ib.GID // of Dst
	Paths     []wire.PathRecord
	Options
	// Room, if set, says whether a listener can take another request now.
	Room func() bool

	host           *Host
	owner          device.Owner
	state          State
	ctx            *device.Context
	listenContexts []*device.Context
	binding        *binding
	conn           *ibcm.Conn
	groups         []*Membership
	qkey           ib.QKey
	psn            ib.PSN
	pending        waitEntry // while it resolves an address or a route
}

// NewID returns an id that is bound to nothing.
func (h *Host) NewID(owner device.Owner, space Space, transport wire.Transport, handler Handler) *ID {
	const stride = 0x9e3779 // so that successive connections start far apart
	h.lastPSN = h.lastPSN.Add(stride)
	return &ID{Handler: handler, Space: space, Transport: transport, host: h, owner: owner, psn: h.lastPSN}
}

// State returns how far the id has come.
func (id *ID) State() State { return id.state }

// String names the id in causes and waits.
func (id *ID) String() string {
	return fmt.Sprintf("the rdma_cm id of %v on %s", id.owner, id.host.Name)
}

// label says whose a connection is, and which port it was made to.
func (id *ID) label(listener Addr) string { return fmt.Sprintf("%v, port %d", id.owner, listener.Port) }

func (id *ID) familyOnly() bool {
	if id.FamilyOnly != nil {
		return *id.FamilyOnly
	}
	return id.Src.Family == IPv4
}

func (id *ID) raise(e Event) {
	if id.state == destroyed {
		return
	}
	if e.Err != nil {
		id.host.net.Causes.Addf("%v: %v", id.owner, e.Err)
	}
	id.Handler(e)
}

// checkState refuses a call unless the id is in one of some states.
func (id *ID) checkState(op string, states ...State) error {
	switch {
	case slices.Contains(states, id.state):
		return id.host.Check(id.Device, id.owner, op)
	case id.state == removed:
		return cause.Refuse(op, syscall.ENXIO, "%v has been removed", id.Device)
	}
	if len(states) == 0 {
		return cause.Refuse(op, syscall.EINVAL, "the id must be tied to an adapter, and is %s", id.state.describe())
	}
	var allowed []string
	for _, s := range states {
		allowed = append(allowed, s.describe())
	}
	return cause.Refuse(op, syscall.EINVAL, "the id is %s, and must be %s",
		id.state.describe(), strings.Join(allowed, " or "))
}

func (s State) describe() string {
	return [...]string{
		idle:           "not bound",
		resolvingAddr:  "resolving an address",
		addrResolved:   "at the stage after rdma_resolve_addr",
		resolvingRoute: "resolving a route",
		routeResolved:  "at the stage after rdma_resolve_route",
		connected:      "connecting or connected",
		disconnected:   "disconnected",
		bound:          "bound with no destination",
		listening:      "listening",
		removed:        "without its adapter",
		destroyed:      "destroyed",
	}[s]
}

// Anchor is an id as an object of its adapter.
type Anchor struct{ *ID }

// Destroy implements access.Counterpart.
func (Anchor) Destroy() {}

// attach ties the id to an interface.
func (id *ID) attach(i Interface) error {
	if id.ctx != nil {
		return nil
	}
	ctx, err := id.openContext(i.Device, func(event ib.EventType, _ ib.PortNum) {
		if event == ib.EventDeviceFatal {
			id.release(removed)
			id.raise(Event{Type: DeviceRemoval})
		}
	})
	if err == nil {
		id.ctx, id.Interface = ctx, i
	}
	return err
}

func (id *ID) openContext(d *device.Device, onEvent hca.PortHandler) (*device.Context, error) {
	ctx, err := d.Open(id.owner, hca.Local{}, onEvent)
	if err != nil {
		return nil, err
	}
	if _, err := device.NewResource(ctx, device.KindConnection, func(*hca.Adapter) (Anchor, error) { return Anchor{id}, nil }); err != nil {
		ctx.Close()
		return nil, err
	}
	return ctx, nil
}

func (id *ID) detach() {
	if id.ctx != nil {
		id.ctx.Close()
	}
	for _, ctx := range id.listenContexts {
		ctx.Close()
	}
	id.ctx, id.listenContexts = nil, nil
}

// Destroy ends the id, and with it its connection and its memberships.
func (id *ID) Destroy() { id.release(destroyed) }

func (id *ID) release(next State) {
	id.pending.abandon()
	if id.state = next; id.conn != nil {
		id.conn.Close()
	}
	for len(id.groups) > 0 {
		id.groups[0].Leave()
	}
	id.host.unbind(id)
	id.detach()
}

const opBind = "bind"

// Bind gives the id its own address. A wildcard leaves the adapter open, as does
// localhost where no interface stands for that.
func (id *ID) Bind(a Addr) error {
	if a.Family == Unspecified {
		return cause.Refuse(opBind, syscall.EAFNOSUPPORT, "the address is not of IPv4, IPv6 or InfiniBand")
	}
	if err := id.checkState(opBind, idle); err != nil {
		return err
	}
	space, err := id.spaceOf(&a)
	if i, found := id.host.local(a); err == nil && !a.isAny() && (found || !a.IsLocalhost()) {
		if err = cause.Refuse(opBind, syscall.EADDRNOTAVAIL, "no port of %s has the address %v", id.host.Name, a.IP); found {
			err = id.attach(i)
		}
	}
	if id.Src = a; err == nil {
		err = id.host.bind(id, space)
	}
	if err != nil {
		id.detach()
		id.Src, id.Interface = Addr{}, Interface{}
		return err
	}
	id.state = bound
	return nil
}

// spaceOf returns the port space of an address. An InfiniBand one names that in its service id.
func (id *ID) spaceOf(a *Addr) (Space, error) {
	if a.Family != IB {
		return id.Space, nil
	}
	for _, s := range []Space{SpaceIB, SpaceTCP, SpaceUDP} {
		if mask := a.Mask & spaceMask; (id.Space == s || id.Space == SpaceIB) && a.Service&mask == s.service(0)&mask {
			a.Service, a.Mask = s.service(0), ^ib.ServiceID(0)
			return s, nil
		}
	}
	return 0, cause.Refuse(opBind, syscall.EPROTONOSUPPORT, "service %#x is not in the id's port space", uint64(a.Service))
}

// ServiceOf returns the service id of one of the id's addresses.
func (id *ID) ServiceOf(a Addr) ib.ServiceID {
	if a.Family == IB {
		return a.Service | ib.ServiceID(a.Port)
	}
	return id.Space.service(a.Port)
}

// SetOptions changes the settings, of which some must be made before the id is bound or listens.
func (id *ID) SetOptions(o Options) error {
	const op = "set an option"
	var err error
	switch {
	case o.ReuseAddr && !id.ReuseAddr && id.state == listening, !o.ReuseAddr && id.ReuseAddr:
		err = id.checkState(op, idle)
	case o.FamilyOnly != id.FamilyOnly:
		err = id.checkState(op, idle, bound)
	case o.AckTimeout != id.AckTimeout && id.Transport != wire.RC:
		err = cause.Refuse(op, syscall.EINVAL, "only a reliable connection has an ACK timeout")
	}
	if err == nil {
		id.Options = o
	}
	return err
}

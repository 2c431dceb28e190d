package rdmacm

// This file is an ID's life: its states, its options, and its tie to an adapter.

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

// State is the state of an ID. Its values are those of Linux's enum rdma_cm_state, which
// `rdma resource` shows. A client goes from idle through bound and the four states of resolution
// to connected. A server goes through bound to listening, and its children start as connected.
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
	removed // its adapter is gone
	destroyed
)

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

// Options are the settings of an ID that rdma_set_option changes.
type Options struct {
	ReuseAddr bool
	// FamilyOnly is Linux's AFONLY: whether a wildcard address matches only its own family. If it
	// is nil, IPv4's does and IPv6's does not.
	FamilyOnly *bool
	TOS        uint8          // the traffic class on RoCE; InfiniBand has only one class of service
	AckTimeout *ib.AckTimeout // overrides the path's
}

// ID is an rdma_cm_id, the RDMA counterpart of a socket. It is bound to an address, and then
// listens or connects.
type ID struct {
	Handler   Handler
	Space     Space
	Transport wire.Transport
	Src, Dst  Addr
	Interface                   // zero until the ID is tied to an adapter
	PeerGID   ib.GID            // the GID that Dst has resolved to
	Paths     []wire.PathRecord // the primary path, and perhaps an alternate
	Options
	// BacklogHasRoom, if set, reports whether a listener's backlog has room for another request.
	BacklogHasRoom func() bool
	// CheckPrivilegedPort, if set, may refuse to bind the ID to a port number below 1024.
	CheckPrivilegedPort func(port uint16) error

	host    *Host
	owner   device.Owner
	state   State
	binding *binding
	conn    *ibcm.Conn
	groups  []*Membership
	qkey    ib.QKey // of the service or group that it has found; 0 until then
	psn     ib.PSN  // the starting PSN that it offers
	pending waitEntry

	// ctx lists the ID among its adapter's objects, and hears of the adapter's removal. A listener
	// that is tied to no adapter has listenContexts instead, one on each.
	ctx            *device.Context
	listenContexts []*device.Context
}

// NewID returns an idle ID.
func (h *Host) NewID(
	owner device.Owner, space Space, transport wire.Transport, handler Handler,
) *ID {
	const psnStride = 0x9e3779 // so that successive connections start far apart
	h.lastPSN = h.lastPSN.Add(psnStride)
	return &ID{
		Handler:   handler,
		Space:     space,
		Transport: transport,
		host:      h,
		owner:     owner,
		psn:       h.lastPSN,
	}
}

// State returns the ID's state.
func (id *ID) State() State { return id.state }

// String names the ID in causes and waits.
func (id *ID) String() string {
	return fmt.Sprintf("the rdma_cm id of %v on %s", id.owner, id.host.Name)
}

// label names a connection in causes, by its owner and the port number that it was made to.
func (id *ID) label(listener Addr) string {
	return fmt.Sprintf("%v, port %d", id.owner, listener.Port)
}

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

// checkState fails an operation unless the ID is in one of the allowed states, and no fault is set
// for it.
func (id *ID) checkState(op string, allowed ...State) error {
	if slices.Contains(allowed, id.state) {
		return id.host.Check(id.Device, id.owner, op)
	}
	if id.state == removed {
		return id.errRemoved(op)
	}
	var names []string
	for _, s := range allowed {
		names = append(names, s.describe())
	}
	return cause.Refuse(op, syscall.EINVAL, "the id is %s, and must be %s",
		id.state.describe(), strings.Join(names, " or "))
}

// checkAttached fails an operation unless the ID is tied to an adapter.
func (id *ID) checkAttached(op string) error {
	if id.ctx != nil {
		return nil
	}
	if id.state == removed {
		return id.errRemoved(op)
	}
	return cause.Refuse(op, syscall.EINVAL,
		"the id must be tied to an adapter, and is %s", id.state.describe())
}

func (id *ID) errRemoved(op string) error {
	return cause.Refuse(op, syscall.ENXIO, "%v has been removed", id.Device)
}

// SetOptions changes the ID's options. Some can change only before it is bound or listens.
func (id *ID) SetOptions(o Options) error {
	const op = "set an option"
	setsReuse := o.ReuseAddr && !id.ReuseAddr
	clearsReuse := !o.ReuseAddr && id.ReuseAddr
	var err error
	switch {
	case clearsReuse, setsReuse && id.state == listening:
		err = id.checkState(op, idle)
	case o.FamilyOnly != id.FamilyOnly:
		err = id.checkState(op, idle, bound)
	case o.AckTimeout != id.AckTimeout && id.Transport != wire.RC:
		err = cause.Refuse(op, syscall.EINVAL, "only a reliable connection has an ACK timeout")
	}
	if err != nil {
		return err
	}
	id.Options = o
	return nil
}

// DeviceObject is the device.HWObject by which an ID appears among the objects of an adapter.
type DeviceObject struct{ *ID }

// Destroy implements device.HWObject. It does nothing, since an ID outlives its adapter.
func (DeviceObject) Destroy() {}

// attach ties the ID to an interface, unless it is tied to one already.
func (id *ID) attach(i Interface) error {
	if id.ctx != nil {
		return nil
	}
	ctx, err := id.openContext(i.Device, id.deviceEvent)
	if err != nil {
		return err
	}
	id.ctx = ctx
	id.Interface = i
	return nil
}

func (id *ID) deviceEvent(event ib.EventType, _ ib.PortNum) {
	if event == ib.EventDeviceFatal {
		id.release(removed)
		id.raise(Event{Type: DeviceRemoval})
	}
}

// openContext opens a context whose only object is the ID.
func (id *ID) openContext(d *device.Device, onEvent hca.PortHandler) (*device.Context, error) {
	ctx, err := d.Open(id.owner, hca.Local{}, onEvent)
	if err != nil {
		return nil, err
	}
	build := func(*hca.Adapter) (DeviceObject, error) { return DeviceObject{ID: id}, nil }
	if _, err := device.NewResource(ctx, device.KindConnection, build); err != nil {
		ctx.Close()
		return nil, err
	}
	return ctx, nil
}

// detach takes the ID off every adapter.
func (id *ID) detach() {
	if id.ctx != nil {
		id.ctx.Close()
		id.ctx = nil
	}
	for _, ctx := range id.listenContexts {
		ctx.Close()
	}
	id.listenContexts = nil
}

// Destroy frees the ID. That closes its connection, leaves its groups and frees its port number.
func (id *ID) Destroy() { id.release(destroyed) }

func (id *ID) release(next State) {
	id.pending.abandon()
	id.state = next
	if id.conn != nil {
		id.conn.Close()
	}
	for len(id.groups) > 0 {
		id.groups[0].Leave()
	}
	id.host.unbind(id)
	id.detach()
}

package verbs

import (
	"errors"

	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/ib"
)

// Device is an open adapter (an ibv_context). It owns the objects that are made on it.
type Device struct {
	name   string
	back   backend.Device
	limits Limits
	events backend.Queue[Event]

	// These change only with back locked.
	objects    map[*object]struct{}
	lastSerial uint64
	err        error // ErrClosed or ErrRemoved, once that is so
}

// Limits holds a device's capabilities, from ibv_query_device.
type Limits struct {
	Ports       int  // the number of physical ports
	Depth       int  // the most requests in a QP's send or receive queue
	Completions int  // the most entries in a CQ
	Spans       int  // the most spans in one request
	Reads       int  // the most RDMA reads and atomics that a QP can have outstanding
	Atomics     bool // whether it has OpCompareSwap and OpFetchAdd
	Windows     bool // whether it has memory windows of type 2
	SRQDepth    int  // the most requests in an SRQ
	SRQSpans    int  // the most spans in one of those
}

// Open opens the adapter of that name, or the host's first if the name is empty.
func (h *Host) Open(adapter string) (*Device, error) {
	name, err := backend.FindAdapter(h.back(), adapter)
	if err != nil {
		return nil, failed("open", err)
	}
	d := &Device{name: name, objects: map[*object]struct{}{}}
	d.back, err = h.back().Open(name, d.onEvent)
	if err != nil {
		return nil, failed("open "+name, err)
	}
	d.back.Lock()
	limits, err := d.back.Limits()
	d.back.Unlock()
	if err != nil {
		d.back.Close()
		return nil, failed("open "+name, err)
	}
	d.limits = Limits(limits)
	return d, nil
}

// Name returns the adapter's name.
func (d *Device) Name() string { return d.name }

// Limits returns the device's capabilities.
func (d *Device) Limits() Limits { return d.limits }

// Close closes the device and all its objects. Calls that are waiting fail with ErrClosed.
func (d *Device) Close() error {
	if d.isZero() {
		return failed("close", backend.ZeroValue("Device"))
	}
	d.back.Lock()
	if errors.Is(d.err, ErrClosed) {
		d.back.Unlock()
		return nil
	}
	d.err = ErrClosed
	for _, o := range d.usersFirst() {
		_ = o.back.Destroy() // closing the device frees what is left
		o.forget()
	}
	d.back.Unlock()
	d.back.Close()
	d.events.Close(ErrClosed)
	return nil
}

// Port holds a port's attributes, from ibv_query_port and its GID and P_Key tables.
type Port struct {
	State      PortState
	Ethernet   bool    // the port is RoCE, which has no LIDs
	LID, SMLID LID     // the port's own LID, and that of its subnet manager
	GID        GID     // on RoCE, an IPv4 GID of RoCE v2 if the port has one
	GIDIndex   uint8   // where GID is in the port's table
	MTU        MTU     // the active MTU
	Gbps       float64 // the link's nominal rate, in Gb/s
	PKeys      []PKey  // the P_Key table, by index
}

// Port returns the present attributes of one of the device's ports.
func (d *Device) Port(num PortNum) (Port, error) {
	if d.isZero() {
		return Port{}, failed("query port", backend.ZeroValue("Device"))
	}
	d.back.Lock()
	defer d.back.Unlock()
	p, err := d.port(num)
	return p, failed("query port", err)
}

// port needs the device locked.
func (d *Device) port(num PortNum) (Port, error) {
	if d.err != nil {
		return Port{}, d.err
	}
	if num < 1 || int(num) > d.limits.Ports {
		return Port{}, invalid("%s has no port %d", d.name, num)
	}
	p, err := d.back.Port(ib.PortNum(num))
	port := Port{
		State:    PortState(p.State),
		Ethernet: p.Ethernet,
		LID:      LID(p.LID),
		SMLID:    LID(p.SMLID),
		GID:      GID(p.GID),
		GIDIndex: p.GIDIndex,
		MTU:      mtuOf(p.MTU),
		Gbps:     p.Gbps,
	}
	for _, key := range p.PKeys {
		port.PKeys = append(port.PKeys, PKey(key))
	}
	return port, err
}

// Package saclient queries the subnet administrator (SA, IBA chapter 15) for path records, and
// joins multicast groups through it. It corresponds to sa_query.c and multicast.c in Linux, and
// works with any subnet manager's SA.
//
// Start with Client.Path for a query, and Client.Join for a group. Everything here needs the
// fabric's Loop held. Callbacks have it, and never run before the call that took them returns.
package saclient

import (
	"syscall"
	"time"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/core/mad"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/loop"
	"github.com/verbena-ib/verbena/internal/wire"
)

// Layer holds the SA clients of a fabric, one for each port that has needed one.
type Layer struct {
	mad     *mad.Layer
	clients map[*fabric.Port]*Client
}

// New returns a layer that sends and receives through the given MAD layer.
func New(m *mad.Layer) *Layer {
	return &Layer{mad: m, clients: map[*fabric.Port]*Client{}}
}

// Client is the SA client of one port, which all users of the port share.
type Client struct {
	port    *fabric.Port
	agent   *mad.Endpoint
	members []*Membership
	// leaving has the leave requests that are in flight, each with the function that cancels it.
	leaving map[*wire.MCMemberRecord]func()
}

// On returns the client of a device's port, creating it on first use. It lasts until the device
// is removed.
func (l *Layer) On(d *device.Device, port *fabric.Port) (*Client, error) {
	if c := l.clients[port]; c != nil {
		return c, nil
	}
	c := &Client{port: port}
	onEvent := func(event ib.EventType, num ib.PortNum) {
		if event == ib.EventDeviceFatal {
			delete(l.clients, port)
		} else if num == port.Num {
			c.portEvent(event)
		}
	}
	ctx, err := d.Open(device.Owner{Client: "ib_sa"}, hca.Local{}, onEvent)
	if err != nil {
		return nil, err
	}
	c.agent, err = l.mad.Port(port).RegisterOwn(ctx, mad.Registration{QP: ib.QP1, RMPP: true})
	if err != nil {
		ctx.Close()
		return nil, err
	}
	l.clients[port] = c
	return c, nil
}

// recordPointer is a pointer to an SA record of type T.
type recordPointer[T any] interface {
	*T
	wire.Record
}

// query sends a request whose response has one record. The timeout covers all of its tries.
func query[T any, P recordPointer[T]](
	c *Client, op string, request *wire.MAD, timeout time.Duration, done func(T, error),
) (cancel func()) {
	return c.ask(op, request, timeout, func(response *mad.Message, err error) {
		var record T
		if err == nil {
			record = wire.Unpack[T, P](response.MAD()[wire.SAHeaderSize:])
		}
		done(record, err)
	})
}

// ask sends a request, and takes a response with an error status for an error.
func (c *Client) ask(op string, request *wire.MAD, timeout time.Duration, done mad.Done) (cancel func()) {
	settings := c.port.Settings()
	if settings.State != ib.PortActive {
		err := cause.Refuse(op, syscall.ENETDOWN,
			"%v is %v, and only an active port can ask the subnet administrator",
			c.port, settings.State)
		c.port.Node.Net.Defer(loop.Func(func() { done(nil, err) }))
		return func() {}
	}

	pkeyIndex, _ := c.port.PKeyIndex(ib.DefaultPKey)
	sa := mad.Peer{
		Path:      ib.Path{DLID: settings.SMLID, SL: settings.SMSL},
		QPN:       ib.QP1,
		PKeyIndex: pkeyIndex,
	}
	const tries = 4
	policy := mad.RetryPolicy{Timeout: max(timeout/tries, time.Millisecond), Retries: tries - 1}
	return c.agent.Request(mad.Single(request, sa), policy, func(response *mad.Message, err error) {
		if err != nil {
			done(nil, err)
			return
		}
		if status := response.MAD().Status(); status != wire.StatusOK {
			done(nil, cause.Refuse(op, syscall.EINVAL,
				"the subnet administrator answered with status %#x%s",
				uint16(status), explainStatus(status)))
			return
		}
		done(response, nil)
	})
}

// explainStatus returns the likely cause of an SA status, ready to append to a sentence, or "".
func explainStatus(s wire.Status) string {
	switch s {
	case wire.StatusNoRecords:
		return " (there is none; the ports may share no partition)"
	case wire.StatusInvalidRequest:
		return " (the request is invalid; the port may not be in the partition)"
	case wire.StatusTooFewComponents:
		return " (there is no such group)"
	case wire.StatusNoResources:
		return " (it has no room for more)"
	case wire.StatusInvalidGID:
		return " (it does not know the GID)"
	case wire.StatusDenied:
		return " (the port is not allowed to ask that)"
	default:
		return ""
	}
}

// Path queries for one reversible PathRecord from the client's port to a GID in a partition.
// done is called exactly once; after cancel, that is with ECANCELED.
func (c *Client) Path(
	to ib.GID, partition ib.PKey, service ib.ServiceID, timeout time.Duration,
	done func(wire.PathRecord, error),
) (cancel func()) {
	const components = wire.PathService | wire.PathSGID | wire.PathDGID | wire.PathPKey |
		wire.PathPaths | wire.PathReversible
	want := wire.PathRecord{
		Service:    service,
		SGID:       c.port.GID(),
		DGID:       to,
		PKey:       partition,
		Paths:      1,
		Reversible: true,
	}
	request := wire.NewQuery(wire.MethodGet, wire.AttrPathRecord, &want, components)
	return query(c, "find a path to "+to.String(), request, timeout, done)
}

// AddressOf returns the address vector for a path that starts at the given port, as Linux's
// ib_init_ah_attr_from_path does. It has a GRH only if the path may leave the subnet, or is RoCE's.
func AddressOf(r *wire.PathRecord, from *fabric.Port) ib.Path {
	p := ib.Path{
		Port:       from.Num,
		DLID:       r.DLID,
		SL:         r.SL,
		PathBits:   uint8(r.SLID & from.Settings().LMC.Mask()),
		StaticRate: uint8(r.Rate.Value),
	}
	if from.IsEthernet() {
		p.DLID = 0
		p.SGIDIndex, _ = from.GIDIndex(r.SGID, ib.RoCEv2) // the index of one that has gone is refused later
	}
	if r.HopLimit > 1 || from.IsEthernet() {
		p.Global = true
		p.DGID = r.DGID
		p.HopLimit = r.HopLimit
		p.TrafficClass = r.TrafficClass
		p.FlowLabel = r.FlowLabel
	}
	return p
}

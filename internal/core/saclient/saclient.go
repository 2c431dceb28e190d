// Package saclient asks the subnet administrator, whichever manager's that is,
// for paths and multicast groups. Everything here needs the fabric's Loop held.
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

// Layer makes a client on a port when that is first wanted.
type Layer struct {
	mad     *mad.Layer
	clients map[*fabric.Port]*Client
}

// New returns a layer.
func New(m *mad.Layer) *Layer { return &Layer{m, map[*fabric.Port]*Client{}} }

// Client is the client on one port.
type Client struct {
	port    *fabric.Port
	agent   *mad.Endpoint
	members []*Membership
	leaving map[*wire.MemberRecord]func() // the requests to leave that are under way, and what cancels each
}

// On returns the client on a port of a device.
func (l *Layer) On(d *device.Device, port *fabric.Port) (*Client, error) {
	if c := l.clients[port]; c != nil {
		return c, nil
	}
	c := &Client{port: port}
	ctx, err := d.Open(device.Owner{Client: "ib_sa"}, hca.Local{}, func(event ib.EventType, num ib.PortNum) {
		if event == ib.EventDeviceFatal {
			delete(l.clients, port)
		} else if num == port.Num {
			c.portEvent(event)
		}
	})
	if err != nil {
		return nil, err
	}
	if c.agent, err = l.mad.Port(port).RegisterOwn(ctx, mad.Registration{QP: ib.QP1, RMPP: true}); err != nil {
		ctx.Close()
		return nil, err
	}
	l.clients[port] = c
	return c, nil
}

// query sends a request, of which the response has one record. It tries several
// times within the time that it is given.
func query[T any, P interface {
	*T
	wire.Record
}](c *Client, op string, m *wire.MAD, within time.Duration, done func(T, error)) (cancel func()) {
	const tries = 4
	s := c.port.Settings()
	index, _ := c.port.PKeyIndex(ib.DefaultPKey)
	finish := func(response *mad.Message, err error) {
		var record T
		if err == nil && response.MAD().Status() != wire.StatusOK {
			err = cause.Refuse(op, syscall.EINVAL, "the subnet administrator answered with status %#x%s", uint16(response.MAD().Status()), explainStatus(response.MAD().Status()))
		} else if err == nil {
			record = wire.Unpack[T, P](response.MAD()[wire.AdminHeaderSize:])
		}
		done(record, err)
	}
	if s.State != ib.PortActive {
		err := cause.Refuse(op, syscall.ENETDOWN, "%v is %v, and only an active port can ask the subnet administrator",
			c.port, s.State)
		c.port.Node.Net.Defer(loop.Func(func() { finish(nil, err) }))
		return func() {}
	}
	to := mad.Peer{Path: ib.Path{DLID: s.SMLID, SL: s.SMSL}, QPN: ib.QP1, PKeyIndex: index}
	return c.agent.Request(mad.Single(m, to), mad.RetryPolicy{Timeout: max(within/tries, time.Millisecond), Retries: tries - 1}, finish)
}

func explainStatus(s wire.Status) string {
	return map[wire.Status]string{
		wire.StatusNoRecords:        " (there is none; the ports may share no partition)",
		wire.StatusInvalidRequest:   " (the request is invalid; the port may not be in the partition)",
		wire.StatusTooFewComponents: " (there is no such group)",
		wire.StatusNoResources:      " (it has no room for more)",
		wire.StatusInvalidGID:       " (it does not know the GID)",
		wire.StatusDenied:           " (the port is not allowed to ask that)",
	}[s]
}

// Path finds a way to a GID within a partition.
func (c *Client) Path(to ib.GID, partition ib.PKey, service ib.ServiceID, within time.Duration, done func(wire.PathRecord, error)) (cancel func()) {
	want := wire.PathRecord{Service: service, SGID: c.port.GID(), DGID: to, PKey: partition, Paths: 1, Reversible: true}
	const chosen = wire.PathService | wire.PathSGID | wire.PathDGID | wire.PathPKey | wire.PathPaths | wire.PathReversible
	return query(c, "find a path to "+to.String(), wire.NewQuery(wire.MethodGet, wire.AttrPathRecord, &want, chosen), within, done)
}

// AddressOf returns the address vector of a path from a port.
func AddressOf(r *wire.PathRecord, from *fabric.Port) ib.Path {
	p := ib.Path{Port: from.Num, DLID: r.DLID, SL: r.SL, PathBits: uint8(r.SLID & from.Settings().LMC.Mask()), StaticRate: uint8(r.Rate.Value)}
	if p.Global = r.HopLimit > 1; p.Global {
		p.DGID, p.HopLimit, p.TrafficClass, p.FlowLabel = r.DGID, r.HopLimit, r.TrafficClass, r.FlowLabel
	}
	return p
}

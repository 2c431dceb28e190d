package embedded

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/core/ibcm"
	"github.com/verbena-ib/verbena/internal/core/rdmacm"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// id is a backend.ID.
type id struct {
	fabric *Fabric
	id     *rdmacm.ID
	events backend.Queue[backend.CMEvent]
}

// NewID implements backend.Host.
func (h Host) NewID(space rdmacm.Space) (made backend.ID, err error) {
	transport := wire.RC
	if space == rdmacm.SpaceUDP {
		transport = wire.UD
	}
	err = h.withHost(func(host *device.Host) error {
		if err := host.Check(nil, device.Owner{}, "create id"); err != nil {
			return err
		}
		inner := h.Fabric.ByAddress(host).NewID(device.Owner{}, space, transport, nil)
		made = h.Fabric.wrapID(inner)
		return nil
	})
	return made, err
}

// wrapID queues the events of a new id, and records it as open. It needs the Loop.
func (f *Fabric) wrapID(inner *rdmacm.ID) *id {
	i := &id{fabric: f, id: inner}
	inner.BacklogHasRoom = func() bool { return i.events.Len() < backend.Backlog }
	inner.Handler = i.onEvent
	f.open[i] = struct{}{}
	return i
}

func (i *id) onEvent(e rdmacm.Event) {
	event := backend.CMEvent{
		Type:   e.Type,
		Status: e.Status,
		Err:    e.Err,
		Path:   e.Path,
		QKey:   e.Params.QKey,
		ConnParams: backend.ConnParams{
			QPN:      e.Params.QPN,
			ReadsIn:  e.Params.Resources,
			ReadsOut: e.Params.Depth,
			Data:     slices.Clone(e.Params.Private),
		},
	}
	if e.Child != nil {
		event.Child = i.fabric.wrapID(e.Child)
	}
	i.events.Put(event)
}

func (i *id) String() string {
	if i.id.Space == rdmacm.SpaceUDP {
		return fmt.Sprintf("a membership of the multicast group %v at %v", i.id.Dst.IP, i.id.Src.IP)
	}
	return fmt.Sprintf("a listener or connection at %v", i.id.Src)
}

func (i *id) ResolveAddr(from netip.Addr, to netip.AddrPort, within time.Duration) error {
	var src rdmacm.Addr
	if from.IsValid() {
		src = rdmacm.AddrOf(netip.AddrPortFrom(from, 0))
	}
	return i.fabric.Do(func() error { return i.id.ResolveAddr(src, rdmacm.AddrOf(to), within) })
}

func (i *id) ResolveRoute(within time.Duration) error {
	return i.fabric.Do(func() error { return i.id.ResolveRoute(within) })
}

func (i *id) Listen(on netip.AddrPort) error {
	return i.fabric.Do(func() error {
		if err := i.id.Bind(rdmacm.AddrOf(on)); err != nil {
			return err
		}
		return i.id.Listen()
	})
}

func ibcmParams(p backend.ConnParams) ibcm.Params {
	return ibcm.Params{
		Offer: wire.Offer{
			QPN:        p.QPN,
			Resources:  p.ReadsIn,
			Depth:      p.ReadsOut,
			RNRRetries: backend.Retries,
			SRQ:        p.SRQ,
		},
		Retries: backend.Retries,
		Private: p.Data,
	}
}

func (i *id) Connect(p backend.ConnParams) error {
	return i.fabric.Do(func() error { return i.id.Connect(ibcmParams(p)) })
}

func (i *id) Accept(p backend.ConnParams) error {
	return i.fabric.Do(func() error { return i.id.Accept(new(ibcmParams(p))) })
}

// Establish is an Accept without parameters, as it is in Linux's ucma.
func (i *id) Establish() error { return i.fabric.Do(func() error { return i.id.Accept(nil) }) }

func (i *id) Reject(data []byte) error {
	return i.fabric.Do(func() error { return i.id.Reject(wire.RejectByConsumer, data) })
}

func (i *id) Disconnect() error { return i.fabric.Do(i.id.Disconnect) }

func (i *id) Join(group netip.Addr) error {
	return i.fabric.Do(func() error {
		_, err := i.id.Join(rdmacm.AddrOf(netip.AddrPortFrom(group, 0)), wire.FullMember)
		return err
	})
}

func (i *id) Attr(to ib.QPState) (attr ib.QPAttr, err error) {
	err = i.fabric.Do(func() (err error) {
		attr, _, err = i.id.Attr(to)
		return err
	})
	return attr, err
}

func (i *id) Route() (r backend.Route) {
	i.fabric.Net.Do(func() {
		r.Local = netip.AddrPortFrom(i.id.Src.IP, i.id.Src.Port)
		r.Remote = netip.AddrPortFrom(i.id.Dst.IP, i.id.Dst.Port)
		if i.id.Device != nil {
			r.Adapter = i.id.Device.Name
			r.PKey = i.id.PKey
		}
	})
	return r
}

func (i *id) Events() *backend.Queue[backend.CMEvent] { return &i.events }

func (i *id) Close() {
	i.fabric.Net.Do(func() {
		if _, open := i.fabric.open[i]; open {
			i.id.Destroy()
			delete(i.fabric.open, i)
		}
	})
	backend.CloseChildren(&i.events)
}

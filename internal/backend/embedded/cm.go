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

type id struct {
	fabric *Fabric
	id     *rdmacm.ID
	events backend.Queue[backend.CMEvent]
}

// NewID implements backend.Host.
func (h Host) NewID() (made backend.ID, err error) {
	err = h.do(func(host *device.Host) error {
		if err := host.Check(nil, device.Owner{}, "create id"); err != nil {
			return err
		}
		made = h.Fabric.adopt(h.Fabric.ByAddress(host).NewID(device.Owner{}, rdmacm.SpaceTCP, wire.RC, nil))
		return nil
	})
	return made, err
}

func (f *Fabric) adopt(inner *rdmacm.ID) *id {
	i := &id{fabric: f, id: inner}
	inner.Room = func() bool { return i.events.Len() < backend.Backlog }
	inner.Handler = func(e rdmacm.Event) {
		p := &e.Params
		event := backend.CMEvent{
			Type: e.Type, Status: e.Status, Err: e.Err,
			Offer: backend.Offer{QPN: p.QPN, ReadsIn: p.Resources, ReadsOut: p.Depth, Data: slices.Clone(p.Private)},
		}
		if e.Child != nil {
			event.Child = f.adopt(e.Child)
		}
		i.events.Put(event)
	}
	f.open[i] = struct{}{}
	return i
}

func (i *id) String() string { return fmt.Sprintf("a listener or connection at %v", i.id.Src) }

func (i *id) ResolveAddr(to netip.AddrPort, within time.Duration) error {
	return i.fabric.Do(func() error { return i.id.ResolveAddr(rdmacm.Addr{}, rdmacm.AddrOf(to), within) })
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

func params(o backend.Offer) ibcm.Params {
	return ibcm.Params{
		Offer:   wire.Offer{QPN: o.QPN, Resources: o.ReadsIn, Depth: o.ReadsOut, RNRRetries: backend.Retries, SRQ: o.SRQ},
		Retries: backend.Retries, Private: o.Data,
	}
}

func (i *id) Connect(o backend.Offer) error {
	return i.fabric.Do(func() error { return i.id.Connect(params(o)) })
}

func (i *id) Accept(o backend.Offer) error {
	return i.fabric.Do(func() error { return i.id.Accept(new(params(o))) })
}

func (i *id) Confirm() error { return i.fabric.Do(func() error { return i.id.Accept(nil) }) }

func (i *id) Reject(data []byte) error {
	return i.fabric.Do(func() error { return i.id.Reject(wire.RejectByConsumer, data) })
}

func (i *id) Disconnect() error { return i.fabric.Do(i.id.Disconnect) }

func (i *id) Attr(to ib.QPState) (attr ib.QPAttr, err error) {
	err = i.fabric.Do(func() (err error) {
		attr, _, err = i.id.Attr(to)
		return err
	})
	return attr, err
}

func (i *id) Route() (r backend.Route) {
	i.fabric.Net.Do(func() {
		src, dst := i.id.Src, i.id.Dst
		if r.Local, r.Remote = netip.AddrPortFrom(src.IP, src.Port), netip.AddrPortFrom(dst.IP, dst.Port); i.id.Device != nil {
			r.Adapter = i.id.Device.Name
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

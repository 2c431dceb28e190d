package embedded

import (
	"context"
	"fmt"
	"slices"
	"syscall"

	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/core/mad"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
)

// opSend names the sending of a MAD to injected faults.
const opSend = "send MAD"

// agent is a backend.Agent.
type agent struct {
	*mad.Endpoint
	fabric   *Fabric
	ctx      *device.Context
	requests backend.Queue[*mad.Message]
}

// NewAgent implements backend.Host.
func (h Host) NewAgent(adapter string, num ib.PortNum, r mad.Registration) (backend.Agent, error) {
	a := &agent{fabric: h.Fabric}
	r.Receive = func(m *mad.Message) {
		dropped := a.requests.Put(&mad.Message{Bytes: slices.Clone(m.Bytes), Peer: m.Peer})
		if dropped {
			h.Fabric.Net.Causes.Addf("a MAD agent on port %d of %s lost its oldest request: "+
				"it keeps at most %d that have not been read", num, adapter, a.requests.Len())
		}
	}
	err := h.withAdapter(adapter, func(d *device.Device) error { return a.register(d, num, r) })
	if err != nil {
		return nil, err
	}
	return a, nil
}

func (a *agent) register(d *device.Device, num ib.PortNum, r mad.Registration) (err error) {
	port := d.Adapter.Port(num)
	if port == nil {
		return cause.Refuse("open", syscall.EINVAL, "%v has no port %d", d, num)
	}
	a.ctx, err = d.Open(device.Owner{}, hca.Local{}, a.onEvent)
	if err != nil {
		return err
	}
	a.Endpoint, err = a.fabric.MAD.Port(port).RegisterOwn(a.ctx, r)
	if err != nil {
		a.ctx.Close()
		return err
	}
	a.fabric.open[a] = struct{}{}
	return nil
}

func (a *agent) onEvent(t ib.EventType, _ ib.PortNum) {
	if t == ib.EventDeviceFatal {
		a.requests.End(backend.ErrRemoved)
	}
}

func (a *agent) String() string { return fmt.Sprintf("a MAD agent on %v", a.Port) }

func (a *agent) Call(ctx context.Context, request *mad.Message, retry mad.RetryPolicy) (*mad.Message, error) {
	if err := a.fabric.Do(func() error { return a.ctx.Check(opSend) }); err != nil {
		return nil, err
	}
	return a.Endpoint.Call(ctx, request, retry)
}

func (a *agent) Send(m *mad.Message) error {
	return a.fabric.Do(func() error {
		if err := a.ctx.Check(opSend); err != nil {
			return err
		}
		return a.Endpoint.Send(m, mad.RetryPolicy{}, nil)
	})
}

func (a *agent) Requests() *backend.Queue[*mad.Message] { return &a.requests }

func (a *agent) Close() {
	a.fabric.Net.Do(func() {
		a.ctx.Close()
		delete(a.fabric.open, a)
	})
	a.requests.Close(backend.ErrClosed)
}

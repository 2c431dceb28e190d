package embedded

import (
	"fmt"
	"sync"
	"unsafe"

	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/loop"
	"github.com/verbena-ib/verbena/internal/mem"
)

// openDevice is a backend.Device.
type openDevice struct {
	*loop.Loop
	fabric *Fabric
	ctx    *device.Context
}

// Open implements backend.Host.
func (h Host) Open(adapter string, onEvent func(backend.Event)) (backend.Device, error) {
	d := &openDevice{Loop: &h.Fabric.Net.Loop, fabric: h.Fabric}
	handler := func(t ib.EventType, port ib.PortNum) { onEvent(backend.Event{Type: t, Port: port}) }
	err := h.withAdapter(adapter, func(dev *device.Device) (err error) {
		if err := dev.Host.Check(dev, device.Owner{}, "open context"); err != nil {
			return err
		}
		d.ctx, err = dev.Open(device.Owner{}, hca.Local{}, handler)
		if err != nil {
			return err
		}
		h.Fabric.adopt(d.ctx)
		h.Fabric.open[d] = struct{}{}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return d, nil
}

func (d *openDevice) String() string {
	return fmt.Sprintf("device %v, with %v", d.ctx.Device, d.ctx.Objects())
}

func (d *openDevice) Close() {
	d.Do(func() {
		d.ctx.Close()
		delete(d.fabric.open, d)
	})
}

func (d *openDevice) NewQueueLock() sync.Locker { return d.Loop }

func (d *openDevice) Limits() (backend.Limits, error) {
	has := &d.ctx.Device.Adapter.Limits
	limits := backend.Limits{
		Ports:       len(d.ctx.Device.Ports()),
		Depth:       has.WRs,
		Completions: has.CQEs,
		Spans:       has.SGEs,
		Reads:       min(has.RdAtomic, has.DestRdAtomic),
		Atomics:     has.Atomics,
		Windows:     has.MWs > 0,
		SRQDepth:    has.SRQWRs,
		SRQSpans:    has.SRQSGEs,
	}
	return limits, d.ctx.Check("query device")
}

func (d *openDevice) Port(num ib.PortNum) (backend.Port, error) {
	p := d.ctx.Device.Adapter.Port(num)
	s := p.Settings()
	port := backend.Port{
		State: s.State,
		LID:   s.LID,
		SMLID: s.SMLID,
		GID:   p.GID(),
		MTU:   s.MTU,
		Gbps:  p.Rate().Gbps(),
	}
	port.Ethernet = p.IsEthernet()
	port.GIDIndex, _ = p.GIDIndex(port.GID, ib.RoCEv2) // it is the port's
	for i := range uint16(p.Node.NumPKeys()) {
		port.PKeys = append(port.PKeys, p.PKey(i))
	}
	return port, d.ctx.Check("query port")
}

func (d *openDevice) NoteMisuse(refusal error) {
	d.fabric.Net.Causes.Misusef("%v: %v", d.ctx.Device, refusal)
}

func (d *openDevice) Failure(num ib.QPN) string {
	if qp := d.ctx.Device.Adapter.QP(num); qp != nil {
		return qp.Failure()
	}
	return ""
}

// pd is a backend.PD.
type pd struct {
	*device.PD
	ctx *device.Context
}

func (d *openDevice) NewPD() (backend.PD, error) {
	made, err := d.ctx.NewPD()
	return pd{PD: made, ctx: d.ctx}, err
}

// Register gives the region its memory's own virtual address, as ibv_reg_mr does. So regions
// overlap where their memory does, and an address is aligned exactly if the memory is.
// The memory is on the heap, since the region refers to it, and Go's heap does not move.
func (p pd) Register(memory []byte, rights ib.Access) (backend.Object, backend.Keys, error) {
	start := ib.Addr(uintptr(unsafe.Pointer(&memory[0])))
	mr, err := p.ctx.NewMR(p.PD, hca.Region{
		Space:  &mem.Buffer{B: memory},
		IOVA:   start,
		Len:    uint64(len(memory)),
		Access: rights,
	})
	if err != nil {
		return nil, backend.Keys{}, err
	}
	return mr, backend.Keys{Start: start, Local: mr.HW().Key(), Remote: mr.HW().Key()}, nil
}

func (p pd) NewWindow() (backend.Object, ib.Key, error) {
	mw, err := p.ctx.NewMW(p.PD, ib.WindowType2)
	if err != nil {
		return nil, 0, err
	}
	return mw, mw.HW().Key(), nil
}

func (p pd) NewAH(path ib.Path) (backend.Object, error) { return p.ctx.NewAH(p.PD, path) }

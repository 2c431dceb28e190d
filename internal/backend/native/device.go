//go:build linux && cgo && (amd64 || arm64)

package native

import (
	"cmp"
	"encoding/binary"
	"net/netip"
	"sync"

	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/ib"
)

// device is kept alive by its watcher, and with it the memory of its regions.
type device struct {
	sync.RWMutex
	lib     *ibverbs
	ctx     *ibvContext
	channel *ibvCompChannel
	watcher *watcher
	onEvent func(backend.Event)
	objects map[uintptr]*handle // by their addresses in C
}

func (h *host) Open(adapter string, onEvent func(backend.Event)) (backend.Device, error) {
	d := &device{lib: &h.lib, onEvent: onEvent, objects: map[uintptr]*handle{}}
	var openErr error
	all, err := h.lib.adapters(func(device *opaque, a backend.Adapter) {
		if a.Name == adapter {
			d.ctx, openErr = object[ibvContext](h.lib.open, ptr(device))
		}
	})
	if d.ctx == nil {
		return nil, cmp.Or(err, openErr, backend.NoAdapter(adapter, all))
	}
	if d.channel, err = object[ibvCompChannel](h.lib.newChannel, ptr(d.ctx)); err == nil {
		d.watcher, err = watch(func(i int) bool { return [...]func() bool{d.takeEvent, d.takeCQEvent}[i]() }, d.ctx.asyncFD, d.channel.fd)
	}
	if err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

func (d *device) Close() {
	if d.watcher != nil {
		d.watcher.stop()
	}
	if d.channel != nil {
		d.lib.destroyChannel.do(ptr(d.channel))
	}
	d.lib.close.do(ptr(d.ctx))
	for _, h := range d.objects { // whose destroys have failed
		h.pinner.Unpin()
	}
}

// takeEvent acknowledges under the lock, so that no destroy ever waits for that.
func (d *device) takeEvent() bool {
	d.Lock()
	defer d.Unlock()
	var e ibvAsyncEvent
	if err := d.lib.getEvent.call(ptr(d.ctx), ptr(&e)); err != nil {
		if !passing(err) {
			d.onEvent(backend.Event{Type: ib.EventDeviceFatal})
		}
		return passing(err)
	}
	d.lib.ackEvent.do(ptr(&e))
	switch e.kind {
	case ib.EventDeviceFatal:
		d.onEvent(backend.Event{Type: e.kind})
	case ib.EventPortActive, ib.EventPortError, ib.EventLIDChange, ib.EventPKeyChange, ib.EventSMChange, ib.EventReregister, ib.EventGIDChange:
		d.onEvent(backend.Event{Type: e.kind, Port: ib.PortNum(e.element)})
	default:
		if h := d.objects[e.element]; h != nil && h.onEvent != nil {
			h.onEvent(e.kind)
		}
	}
	return true
}

func (d *device) takeCQEvent() bool {
	d.RLock()
	defer d.RUnlock()
	var cq, ignored uintptr
	if err := d.lib.getCQEvent.call(ptr(d.channel), ptr(&cq), ptr(&ignored)); err != nil {
		return passing(err)
	}
	d.lib.ackCQEvents.fast(cq, 1, 0)
	d.objects[cq].notify()
	return true
}

// queueLock lets the queues of a device work side by side.
type queueLock struct {
	device *sync.RWMutex
	own    sync.Mutex
}

func (l *queueLock) Lock()   { l.device.RLock(); l.own.Lock() }
func (l *queueLock) Unlock() { l.own.Unlock(); l.device.RUnlock() }

func (d *device) NewQueueLock() sync.Locker { return &queueLock{device: &d.RWMutex} }

func (*device) Failure(ib.QPN) string { return "" }

func (d *device) Limits() (backend.Limits, error) {
	const windowsOfType2 = 1<<23 | 1<<24
	var a ibvDeviceAttr
	err := d.lib.queryDevice.call(ptr(d.ctx), ptr(&a))
	return backend.Limits{
		Ports: int(a.ports), Depth: int(a.maxWR), Completions: int(a.maxCQE), Spans: int(a.maxSGE), Reads: int(min(a.maxReadsIn, a.maxReadsOut)),
		Atomics: a.atomics != 0, Windows: a.maxMW > 0 && a.caps&windowsOfType2 != 0,
	}, err
}

func (d *device) Port(n ib.PortNum) (backend.Port, error) {
	const ethernet, roceV2 = 2, 2
	var a ibvPortAttr
	if err := d.lib.queryPort.call(ptr(d.ctx), num(n), ptr(&a)); err != nil {
		return backend.Port{}, err
	}
	lanes := map[uint8]float64{1: 1, 2: 4, 4: 8, 8: 12, 16: 2}[a.width]
	gbps := map[uint8]float64{1: 2.5, 2: 5, 4: 10, 8: 10, 16: 14, 32: 25, 64: 50, 128: 100}[a.speed]
	p := backend.Port{State: ib.PortState(a.state), Ethernet: a.layer == ethernet, LID: a.lid, SMLID: a.smLID, MTU: ib.MTU(a.mtu), Gbps: lanes * gbps}
	for i := range min(a.gids, 256) {
		var e ibvGIDEntry
		found := d.lib.queryGID.call(ptr(d.ctx), num(n), num(i), ptr(&e), num(0), num(binary.Size(e))) == nil
		best := found && e.kind == roceV2 && netip.AddrFrom16(e.gid).Is4In6()
		if best || found && p.GID == (ib.GID{}) {
			p.GID, p.GIDIndex = e.gid, uint8(i)
		}
		if best || !p.Ethernet {
			break
		}
	}
	for i := range int(a.pkeys) {
		var key [2]byte
		if err := d.lib.queryPKey.call(ptr(d.ctx), num(n), num(i), ptr(&key)); err != nil {
			return p, err
		}
		p.PKeys = append(p.PKeys, ib.PKey(binary.BigEndian.Uint16(key[:])))
	}
	return p, nil
}

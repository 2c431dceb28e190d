//go:build linux && cgo && (amd64 || arm64)

package native

import (
	"encoding/binary"
	"math"
	"net/netip"
	"sync"

	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/ib"
)

// device is a backend.Device. Its watcher's goroutine keeps it alive, and with it the memory of
// its regions, even if the program drops it without closing it.
type device struct {
	sync.RWMutex
	lib     *ibverbs
	ctx     *ibvContext
	channel *ibvCompChannel // shared by all its CQs
	watcher *watcher
	onEvent func(backend.Event)
	objects map[uintptr]*handle // by their addresses in C
}

func (h *host) Open(adapter string, onEvent func(backend.Event)) (backend.Device, error) {
	ctx, err := h.lib.open(adapter)
	if err != nil {
		return nil, err
	}
	d := &device{lib: &h.lib, ctx: ctx, onEvent: onEvent, objects: map[uintptr]*handle{}}
	if err := d.watchEvents(); err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

func (l *ibverbs) open(adapter string) (*ibvContext, error) {
	var ctx *ibvContext
	var openErr error
	all, err := l.listAdapters(func(device *opaque, a backend.Adapter) {
		if a.Name == adapter {
			ctx, openErr = callForPointer[ibvContext](l.openDevice, ptr(device))
		}
	})
	if err != nil {
		return nil, err
	}
	if ctx == nil && openErr == nil {
		return nil, backend.NoAdapter(adapter, all)
	}
	return ctx, openErr
}

func (d *device) watchEvents() (err error) {
	d.channel, err = callForPointer[ibvCompChannel](d.lib.createCompChannel, ptr(d.ctx))
	if err != nil {
		return err
	}
	d.watcher, err = watch(
		watched{fd: d.ctx.asyncFD, ready: d.readAsyncEvent},
		watched{fd: d.channel.fd, ready: d.readCQEvent},
	)
	return err
}

func (d *device) Close() {
	if d.watcher != nil {
		d.watcher.stop()
	}
	if d.channel != nil {
		d.lib.destroyCompChannel.callVoid(ptr(d.channel))
	}
	d.lib.closeDevice.callVoid(ptr(d.ctx))
	for _, h := range d.objects { // these could not be destroyed
		h.pinner.Unpin()
	}
}

// readAsyncEvent passes an event on, and reports whether there can be more. It acknowledges the
// event under the lock, so that destroying an object never has to wait for that.
func (d *device) readAsyncEvent() bool {
	d.Lock()
	defer d.Unlock()
	var e ibvAsyncEvent
	err := d.lib.getAsyncEvent.call(ptr(d.ctx), ptr(&e))
	if isTransient(err) {
		return true
	}
	if err != nil {
		d.onEvent(backend.Event{Type: ib.EventDeviceFatal})
		return false
	}
	d.lib.ackAsyncEvent.callVoid(ptr(&e))
	switch e.eventType {
	case ib.EventDeviceFatal:
		d.onEvent(backend.Event{Type: e.eventType})
	case ib.EventPortActive, ib.EventPortError, ib.EventLIDChange, ib.EventPKeyChange,
		ib.EventSMChange, ib.EventReregister, ib.EventGIDChange:
		d.onEvent(backend.Event{Type: e.eventType, Port: ib.PortNum(e.element)})
	default:
		if h := d.objects[e.element]; h != nil {
			h.onEvent.Raise(e.eventType)
		}
	}
	return true
}

// readCQEvent passes a completion event on, and reports whether there can be more.
func (d *device) readCQEvent() bool {
	d.RLock()
	defer d.RUnlock()
	var cq, cqContext uintptr
	if err := d.lib.getCQEvent.call(ptr(d.channel), ptr(&cq), ptr(&cqContext)); err != nil {
		return isTransient(err)
	}
	d.lib.ackCQEvents.callUnpinned(cq, 1, 0)
	d.objects[cq].notify()
	return true
}

// queueLock excludes the device's control calls and the queue's other users, but lets different
// queues work side by side.
type queueLock struct {
	device *sync.RWMutex
	queue  sync.Mutex
}

func (l *queueLock) Lock() {
	l.device.RLock()
	l.queue.Lock()
}

func (l *queueLock) Unlock() {
	l.queue.Unlock()
	l.device.RUnlock()
}

func (d *device) NewQueueLock() sync.Locker { return &queueLock{device: &d.RWMutex} }

// Failure returns nothing, since libibverbs gives only a status.
func (*device) Failure(ib.QPN) string { return "" }

// NoteMisuse does nothing, since only an embedded fabric can be strict.
func (*device) NoteMisuse(error) {}

func (d *device) Limits() (backend.Limits, error) {
	const windowsOfType2 = 1<<23 | 1<<24 // IBV_DEVICE_MEM_WINDOW_TYPE_2A and _2B
	var a ibvDeviceAttr
	if err := d.lib.queryDevice.call(ptr(d.ctx), ptr(&a)); err != nil {
		return backend.Limits{}, err
	}
	return backend.Limits{
		Ports:       int(a.ports),
		Depth:       int(a.maxWR),
		Completions: int(a.maxCQE),
		Spans:       int(a.maxSGE),
		Reads:       int(min(a.maxReadsIn, a.maxReadsOut)),
		Atomics:     a.atomics != 0,
		Windows:     a.maxMW > 0 && a.caps&windowsOfType2 != 0,
		SRQDepth:    int(a.maxSRQWR),
		SRQSpans:    int(a.maxSRQSGE),
	}, nil
}

func (d *device) Port(n ib.PortNum) (backend.Port, error) {
	const linkLayerEthernet = 2
	var a ibvPortAttr
	if err := d.lib.queryPort.call(ptr(d.ctx), num(n), ptr(&a)); err != nil {
		return backend.Port{}, err
	}
	p := backend.Port{
		State:    ib.PortState(a.state),
		Ethernet: a.linkLayer == linkLayerEthernet,
		LID:      a.lid,
		SMLID:    a.smLID,
		MTU:      ib.MTU(a.mtu),
		Gbps:     a.gbps(),
	}
	candidates := min(int(a.gids), 1) // on InfiniBand, the first GID is the port's own
	if p.Ethernet {
		candidates = min(int(a.gids), math.MaxUint8+1) // a path's index has eight bits
	}
	p.GID, p.GIDIndex = d.chooseGID(n, candidates)
	for i := range int(a.pkeys) {
		var key [2]byte
		if err := d.lib.queryPKey.call(ptr(d.ctx), num(n), num(i), ptr(&key)); err != nil {
			return p, err
		}
		p.PKeys = append(p.PKeys, ib.PKey(binary.BigEndian.Uint16(key[:])))
	}
	return p, nil
}

// gbps decodes the port's active width and speed. It returns 0 if either is unknown.
func (a *ibvPortAttr) gbps() float64 {
	lanesByWidth := map[uint8]float64{1: 1, 2: 4, 4: 8, 8: 12, 16: 2}
	laneGbpsBySpeed := map[uint8]float64{1: 2.5, 2: 5, 4: 10, 8: 10, 16: 14, 32: 25, 64: 50, 128: 100}
	return lanesByWidth[a.width] * laneGbpsBySpeed[a.speed]
}

// chooseGID looks at the first entries of a port's GID table. It returns the first that is an
// IPv4 address of RoCE v2, or else the first that is set.
func (d *device) chooseGID(port ib.PortNum, entries int) (gid ib.GID, index uint8) {
	const gidTypeRoCEv2, noFlags = 2, 0
	for i := range entries {
		var e ibvGIDEntry
		err := d.lib.queryGID.call(ptr(d.ctx), num(port), num(i), ptr(&e), num(noFlags), num(binary.Size(e)))
		if err != nil {
			continue // the entry is empty
		}
		if e.gidType == gidTypeRoCEv2 && netip.AddrFrom16(e.gid).Is4In6() {
			return e.gid, uint8(i)
		}
		if gid == (ib.GID{}) {
			gid = e.gid
			index = uint8(i)
		}
	}
	return gid, index
}

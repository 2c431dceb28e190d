//go:build linux

// Package direct is the engine's side of the direct path, on which the preloaded
// library carries out plain requests inside the calling process.
// docs/architecture.md describes the protocol. Except for Library, everything
// here needs the fabric's Loop held.
package direct

import (
	"syscall"
	"unsafe"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/rxe"
	"github.com/verbena-ib/verbena/internal/loop"
)

// Manager gives out the grants of one fabric.
type Manager struct {
	net     *fabric.Network
	enabled bool

	devices    map[Serial]*Device
	senders    map[*procmem.Process]*sender
	qps        map[*hca.QP]*QP
	cqs        map[*hca.CQ]*CQ
	lent       map[*CQ]struct{}
	grants     map[rxe.Tag]*grant
	lastSerial Serial
	lastTag    rxe.Tag
	carried    uint64
	unfinished []*grant // whose recall, since ForgetRecalls, found them busy
}

// NewManager returns a manager. One that is not enabled grants nothing, but
// still tells the library the doorbells' errors.
func NewManager(net *fabric.Network, enabled bool) *Manager {
	return &Manager{
		net: net, enabled: enabled, cqs: map[*hca.CQ]*CQ{}, lent: map[*CQ]struct{}{},
		senders: map[*procmem.Process]*sender{},
		devices: map[Serial]*Device{}, qps: map[*hca.QP]*QP{}, grants: map[rxe.Tag]*grant{},
	}
}

// Evict is for rxe.Storage.
func (m *Manager) Evict(holder rxe.Tag) {
	if g := m.grants[holder]; g != nil {
		g.stop()
		m.net.Defer(loop.Func(g.lease.Revoke))
	}
}

// Device is what the library sees of one open uverbs device.
type Device struct {
	// OpenChannel returns a descriptor that writes to a channel, and never raises SIGPIPE.
	OpenChannel func(Channel) (int, error)

	manager  *Manager
	serial   Serial
	arena    *rxe.Arena
	process  *procmem.Process
	sender   *sender
	tables   *tables
	keys     *keys
	journals *journals
	signals  *signals
	canary   ib.Addr
	direct   bool                // the library has attached, and may be granted QPs
	grants   map[*grant]struct{} // from or to the device
}

// NewDevice sets up the tables in the arena of a device that a process has opened.
func (m *Manager) NewDevice(arena *rxe.Arena, process *procmem.Process) (*Device, error) {
	window, err := arena.Bytes(0, int(rxe.QueuesStart))
	if err != nil {
		return nil, err
	}
	m.lastSerial++
	d := &Device{
		manager: m, serial: m.lastSerial, arena: arena, process: process, grants: map[*grant]struct{}{},
		tables:   (*tables)(unsafe.Pointer(&window[slotsOffset])),
		keys:     (*keys)(unsafe.Pointer(&window[keysOffset])),
		signals:  (*signals)(unsafe.Pointer(&window[signalsOffset])),
		journals: (*journals)(unsafe.Pointer(&window[journalsOffset])),
	}
	d.tables.Open.Store(1)
	m.devices[d.serial] = d
	m.addToSender(d)
	return d, nil
}

// Close forgets the device, whose QPs must have been removed.
func (d *Device) Close() {
	d.manager.removeFromSender(d)
	delete(d.manager.devices, d.serial)
}

// Fail makes every doorbell give an errno.
func (d *Device) Fail(errno syscall.Errno) { d.tables.Errno.Store(int32(errno)) }

// Publish lets the library use a region of the device's own process.
func (d *Device) Publish(mr *hca.MR) {
	k := &d.keys[hca.SlotOf(mr.Key())]
	k.PD, k.Access, k.IOVA, k.Addr, k.Len = mr.PD, mr.Access, mr.IOVA, mr.Addr, mr.Len
	k.Key.Store(uint32(mr.Key()))
}

// Withdraw returns once the library will not touch a region again. Whoever
// takes a journal from now on sees that the key is gone, so only grants that
// are in use need to end.
func (d *Device) Withdraw(key ib.Key) {
	if !d.keys[hca.SlotOf(key)].Key.CompareAndSwap(uint32(key), 0) {
		return
	}
	for g := range d.grants {
		if g.journal.state().owner() != 0 {
			g.lease.Revoke()
		}
	}
}

//go:build linux

package direct

import (
	"syscall"
	"unsafe"

	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/rxe"
)

// Device keeps the library's view of one open uverbs device up to date.
type Device struct {
	// OpenChannel returns a descriptor that writes to a completion channel, and never raises SIGPIPE.
	OpenChannel func(Channel) (int, error)

	manager *Manager
	serial  Serial
	process *procmem.Process
	sender  *sender

	arena    *rxe.Arena
	tables   *tables
	keys     *keys
	cqStates *cqStates
	journals *journals

	direct          bool                // the library has attached, and may be granted QPs
	canary          ib.Addr             // a page that only this process has, or 0
	refusesPayloads bool                // it has posted a receive whose buffer is not mapped
	grants          map[*grant]struct{} // from or to the device
}

// NewDevice sets up the tables in the arena of a device that a process has opened.
func (m *Manager) NewDevice(arena *rxe.Arena, process *procmem.Process) (*Device, error) {
	window, err := arena.Bytes(0, int(rxe.QueuesStart))
	if err != nil {
		return nil, err
	}
	m.lastSerial++
	d := &Device{
		manager:  m,
		serial:   m.lastSerial,
		process:  process,
		arena:    arena,
		tables:   (*tables)(unsafe.Pointer(&window[slotsOffset])),
		keys:     (*keys)(unsafe.Pointer(&window[keysOffset])),
		cqStates: (*cqStates)(unsafe.Pointer(&window[cqStatesOffset])),
		journals: (*journals)(unsafe.Pointer(&window[journalsOffset])),
		grants:   map[*grant]struct{}{},
	}
	d.tables.Open.Store(1)
	d.tables.Serial = d.serial
	m.devices[d.serial] = d
	m.addToSender(d)
	return d, nil
}

// Serial returns the number by which the library names the device.
func (d *Device) Serial() Serial { return d.serial }

// Close forgets the device, whose QPs must have been removed.
func (d *Device) Close() {
	d.manager.removeFromSender(d)
	delete(d.manager.devices, d.serial)
}

// Fail makes every doorbell of the device fail with an errno.
func (d *Device) Fail(errno syscall.Errno) { d.tables.Errno.Store(int32(errno)) }

// Publish lets the library use a memory region, which must be of the device's own process.
func (d *Device) Publish(mr *hca.MR) {
	k := &d.keys[hca.SlotOf(mr.Key())]
	k.PD = mr.PD
	k.Access = mr.Access
	k.IOVA = mr.IOVA
	k.Addr = mr.Addr
	k.Len = mr.Len
	k.Key.Store(uint32(mr.Key())) // last, since it makes the rest valid
}

// Withdraw keeps the library from touching a region again ("Keys"). A thread that becomes an owner
// from now on sees that the key is gone, so idle grants that have no owner stay in force. One that is
// not idle may have a payload in its journal.
func (d *Device) Withdraw(key ib.Key) {
	wasPublished := d.keys[hca.SlotOf(key)].Key.CompareAndSwap(uint32(key), 0)
	if !wasPublished {
		return
	}
	for g := range d.grants {
		if s := g.journal.state(); s.hasOwner() || s.stage() != idle {
			g.hw.Revoke()
		}
	}
}

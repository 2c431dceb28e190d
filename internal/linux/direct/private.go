//go:build linux

package direct

// This file keeps track of the descriptors that the library holds in a sending process.
//
// The program does not know of them, so it may close them and reuse their numbers. They
// therefore lie in trap.Private, where every close is caught, and the library uses only the
// numbers that it finds in a grant. A close first recalls the process's grants, which poisons
// any call that is about to be made on the number.
//
// A sender needs none of them. It can name its peer by process id, which is slower for small
// messages, and leave events to the engine.

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
)

const (
	privateCount = seccomp.PrivateEnd - seccomp.PrivateFirst
	noDescriptor = -1
)

// need is one of the descriptors that a grant can use.
type need uint32

const (
	needMemory need = iota
	needRecvArena
	needRecvPipe
	needSendArena
	needSendPipe
	needs
)

// target is what a private descriptor leads to: a process's memory, a device's arena, or one of
// its completion channels. The zero value is none.
type target struct {
	memory  *procmem.Process
	device  Serial
	channel Channel
}

// sender is a process that has devices open.
type sender struct {
	devices map[*Device]struct{}
	numbers map[target]int
	// lent is what the library has been given and is moving to a private number.
	lent struct {
		target target
		file   procmem.FileID
	}
}

func (m *Manager) addToSender(d *Device) {
	d.sender = m.senders[d.process]
	if d.sender == nil {
		d.sender = &sender{devices: map[*Device]struct{}{}, numbers: map[target]int{}}
		m.senders[d.process] = d.sender
	}
	d.sender.devices[d] = struct{}{}
}

func (m *Manager) removeFromSender(d *Device) {
	delete(d.sender.devices, d)
	if len(d.sender.devices) == 0 {
		delete(m.senders, d.process)
	}
}

// Closing must come before a process closes descriptors in trap.Private.
func (m *Manager) Closing(process *procmem.Process, closed seccomp.Range) {
	if s := m.senders[process]; s != nil {
		s.forget(closed)
	}
}

// grants yields those of the process's own send queues that are in force.
func (s *sender) grants(yield func(*grant) bool) {
	for d := range s.devices {
		for g := range d.grants {
			if g.qp.device == d && !g.stopped && !yield(g) {
				return
			}
		}
	}
}

// targets returns what each of a grant's descriptors would lead to.
func (g *grant) targets() (all [needs]target) {
	all[needMemory] = target{memory: g.peer.process}
	all[needRecvArena], all[needRecvPipe] = g.cqs[0].targets()
	all[needSendArena], all[needSendPipe] = g.cqs[1].targets()
	return all
}

func (cq *CQ) targets() (arena, pipe target) {
	if cq.channel == 0 || !cq.device.direct {
		return target{}, target{}
	}
	return target{device: cq.device.serial}, target{device: cq.device.serial, channel: cq.channel}
}

// publish puts the numbers of the descriptors that the process has into a grant's slot.
func (s *sender) publish(g *grant) {
	targets := g.targets()
	numberFor := func(n need) int32 {
		if number, held := s.numbers[targets[n]]; held {
			return int32(number)
		}
		return noDescriptor
	}
	slot := g.qp.slot
	slot.Memory.Store(numberFor(needMemory))
	slot.RecvNotice.Arena.Store(numberFor(needRecvArena))
	slot.RecvNotice.Pipe.Store(numberFor(needRecvPipe))
	slot.SendNotice.Arena.Store(numberFor(needSendArena))
	slot.SendNotice.Pipe.Store(numberFor(needSendPipe))
}

func (s *sender) hold(t target, number int) {
	s.numbers[t] = number
	for g := range s.grants {
		s.publish(g)
	}
}

// forget returns once the library will make no call on some numbers.
func (s *sender) forget(closed seccomp.Range) {
	for t, number := range s.numbers {
		if !closed.Has(number) {
			continue
		}
		delete(s.numbers, t)
		for g := range s.grants {
			if targets := g.targets(); slices.Contains(targets[:], t) {
				g.lease.Revoke()
			}
		}
	}
}

// takeBack forgets all the numbers, and says which they were.
func (s *sender) takeBack(held *[privateCount]bool) {
	clear(held[:])
	for _, number := range s.numbers {
		held[number-seccomp.PrivateFirst] = true
	}
	s.forget(seccomp.Private())
}

// unused returns a target that the process holds and no grant has a use for.
func (s *sender) unused() (t target, found bool) {
	used := map[target]bool{}
	for g := range s.grants {
		for _, t := range g.targets() {
			used[t] = true
		}
	}
	for t := range s.numbers {
		if !used[t] {
			return t, true
		}
	}
	return target{}, false
}

// open returns a new descriptor for one of a grant's needs.
func (g *grant) open(n need) (int, error) {
	cq := g.cqs[0]
	if n >= needSendArena {
		cq = g.cqs[1]
	}
	switch n {
	case needMemory:
		return unix.FcntlInt(uintptr(g.peer.process.File()), unix.F_DUPFD_CLOEXEC, 0)
	case needRecvArena, needSendArena:
		return unix.FcntlInt(uintptr(cq.device.arena.File()), unix.F_DUPFD_CLOEXEC, 0)
	default:
		return cq.device.OpenChannel(cq.channel)
	}
}

// lend gives the caller a descriptor that a grant needs, in the place of an unused one if there
// is any. The library does without one that cannot be had, so its errors are bare errnos.
func (s *sender) lend(call *seccomp.Call, g *grant, a *Attachment) error {
	a.FD = noDescriptor
	if g == nil || a.Need >= needs {
		return nil
	}
	wanted := g.targets()[a.Need]
	if _, held := s.numbers[wanted]; held || wanted == (target{}) {
		return nil
	}
	fd, err := g.open(a.Need)
	if err != nil {
		return cause.Errno(err)
	}
	defer unix.Close(fd)

	if old, found := s.unused(); found {
		number := s.numbers[old]
		if _, err := call.Replace(fd, number, unix.O_CLOEXEC); err != nil {
			return cause.Errno(err)
		}
		delete(s.numbers, old)
		s.hold(wanted, number)
		return nil
	}
	number, err := call.Give(fd, unix.O_CLOEXEC)
	if err != nil {
		return cause.Errno(err)
	}
	a.FD = int32(number)
	s.lent.target = wanted
	s.lent.file, _ = procmem.IDOf(fd) // else keep refuses it
	return nil
}

// keep records where the library has put what it was lent last.
func (s *sender) keep(t procmem.Thread, number int) error {
	lent := s.lent
	s.lent.target = target{}
	file, err := t.File(number)
	if err != nil || file != lent.file || lent.target == (target{}) || !seccomp.Private().Has(number) {
		return unix.EBADF
	}
	s.hold(lent.target, number)
	return nil
}

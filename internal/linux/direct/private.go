//go:build linux

package direct

// This file keeps track of the descriptors that the library has open in a sending process. The
// program does not know of them, so it may close them and reuse their numbers; see "Private
// descriptors".
//
// A sender can do without any of them. It then names its peer by process id, which is slower for
// small messages, and leaves events to the engine.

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

// fdRole is what a grant uses a private descriptor for.
type fdRole uint32

const (
	roleMemory    fdRole = iota // the peer's /proc/PID/mem
	roleRecvArena               // the arena that the receive CQ's events are spliced from
	roleRecvPipe                // the completion channel that they are spliced to
	roleSendArena               // likewise for the send CQ
	roleSendPipe
	roleCount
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
	fds     map[target]int // its private descriptors
	opening openingFD
}

// openingFD is a descriptor that the library has been given, and is moving to a private number.
type openingFD struct {
	target target
	file   procmem.FileID
}

func (m *Manager) addToSender(d *Device) {
	d.sender = m.senders[d.process]
	if d.sender == nil {
		d.sender = &sender{devices: map[*Device]struct{}{}, fds: map[target]int{}}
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

// BeforeClose revokes the grants that use some descriptors of a process. It must be called before the
// process closes any in the private range.
func (m *Manager) BeforeClose(process *procmem.Process, closed seccomp.Range) {
	if s := m.senders[process]; s != nil {
		s.forgetFDs(closed)
	}
}

// grants yields the grants of the process's own send queues that are in force.
func (s *sender) grants(yield func(*grant) bool) {
	for d := range s.devices {
		for g := range d.grants {
			if g.qp.device != d || g.stopped {
				continue
			}
			if !yield(g) {
				return
			}
		}
	}
}

// targets returns what the grant's descriptor in each role would lead to.
func (g *grant) targets() (all [roleCount]target) {
	all[roleMemory] = target{memory: g.peer.process}
	all[roleRecvArena], all[roleRecvPipe] = g.recvCQ.targets()
	all[roleSendArena], all[roleSendPipe] = g.sendCQ.targets()
	return all
}

func (cq *CQ) targets() (arena, pipe target) {
	if !cq.takesDirectEvents() {
		return target{}, target{}
	}
	serial := cq.device.serial
	return target{device: serial}, target{device: serial, channel: cq.channel}
}

// publishFDs puts into a grant's slot the numbers of those of its descriptors that the process has.
func (s *sender) publishFDs(g *grant) {
	targets := g.targets()
	fdFor := func(role fdRole) int32 {
		if fd, ok := s.fds[targets[role]]; ok {
			return int32(fd)
		}
		return noDescriptor
	}
	slot := g.qp.slot
	slot.Memory.Store(fdFor(roleMemory))
	slot.RecvEvents.Arena.Store(fdFor(roleRecvArena))
	slot.RecvEvents.Pipe.Store(fdFor(roleRecvPipe))
	slot.SendEvents.Arena.Store(fdFor(roleSendArena))
	slot.SendEvents.Pipe.Store(fdFor(roleSendPipe))
}

// addFD records a new private descriptor, and lets every grant use it.
func (s *sender) addFD(t target, fd int) {
	s.fds[t] = fd
	for g := range s.grants {
		s.publishFDs(g)
	}
}

// forgetFDs keeps the library from making any more calls on some numbers.
func (s *sender) forgetFDs(closed seccomp.Range) {
	for t, fd := range s.fds {
		if !closed.Has(fd) {
			continue
		}
		delete(s.fds, t)
		for g := range s.grants {
			if targets := g.targets(); slices.Contains(targets[:], t) {
				g.hw.Revoke()
			}
		}
	}
}

// releaseFDs forgets all the private descriptors, and says which numbers they had.
func (s *sender) releaseFDs() (released [privateCount]bool) {
	for _, fd := range s.fds {
		released[fd-seccomp.PrivateFirst] = true
	}
	s.forgetFDs(seccomp.Private())
	return released
}

// unusedTarget returns the target of a private descriptor that no grant has a use for.
func (s *sender) unusedTarget() (t target, found bool) {
	used := map[target]bool{}
	for g := range s.grants {
		for _, t := range g.targets() {
			used[t] = true
		}
	}
	for t := range s.fds {
		if !used[t] {
			return t, true
		}
	}
	return target{}, false
}

// open returns a new descriptor, of this process, for one of the grant's roles.
func (g *grant) open(role fdRole) (int, error) {
	switch role {
	case roleMemory:
		return duplicate(g.peer.process.File())
	case roleRecvArena:
		return duplicate(g.recvCQ.device.arena.File())
	case roleSendArena:
		return duplicate(g.sendCQ.device.arena.File())
	case roleRecvPipe:
		return g.recvCQ.device.OpenChannel(g.recvCQ.channel)
	default:
		return g.sendCQ.device.OpenChannel(g.sendCQ.channel)
	}
}

func duplicate(fd int) (int, error) { return unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0) }

// openFD gives the caller a descriptor that a grant can use, in the place of an unused one if there
// is any. The library does without one that cannot be had, so its errors have no cause.
func (s *sender) openFD(call *seccomp.Call, g *grant, a *Attachment) error {
	a.FD = noDescriptor
	if g == nil || a.Role >= roleCount {
		return nil
	}
	wanted := g.targets()[a.Role]
	_, alreadyOpen := s.fds[wanted]
	if alreadyOpen || wanted == (target{}) {
		return nil
	}
	ours, err := g.open(a.Role)
	if err != nil {
		return cause.Errno(err)
	}
	defer unix.Close(ours)

	if unused, found := s.unusedTarget(); found {
		fd := s.fds[unused]
		if _, err := call.AddFDAt(ours, fd, unix.O_CLOEXEC); err != nil {
			return cause.Errno(err)
		}
		delete(s.fds, unused)
		s.addFD(wanted, fd)
		return nil
	}
	fd, err := call.AddFD(ours, unix.O_CLOEXEC)
	if err != nil {
		return cause.Errno(err)
	}
	a.FD = int32(fd)
	file, _ := procmem.IDOf(ours) // on failure, registerFD refuses the descriptor
	s.opening = openingFD{target: wanted, file: file}
	return nil
}

// registerFD records the private number to which the library has moved what openFD gave it last.
func (s *sender) registerFD(t procmem.Thread, fd int) error {
	opening := s.opening
	s.opening = openingFD{}
	if opening.target == (target{}) || !seccomp.Private().Has(fd) {
		return unix.EBADF
	}
	file, err := t.File(fd)
	if err != nil || file != opening.file {
		return unix.EBADF
	}
	s.addFD(opening.target, fd)
	return nil
}

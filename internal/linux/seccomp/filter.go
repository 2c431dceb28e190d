//go:build linux

package seccomp

import (
	"maps"
	"slices"

	"golang.org/x/sys/unix"
)

// The preloaded library knows which of its calls concern Verbena, and tells the filter with a
// marker in the sixth argument, which none of those calls has.
const (
	// PassMarker lets a call pass without being caught.
	PassMarker = 0x76657262656e6121
	// CatchMarker has a call caught, whatever the number of its descriptor.
	CatchMarker = 0x76657262656e613f

	markerRegister = 5
)

// The library asks the filter about a descriptor's number by an F_GETFD with ProbeMarker. That
// fails with the errno ProbeAnswer, plus the bits that apply.
const (
	ProbeMarker = 0x76657262656e612e
	ProbeAnswer = 4000
	// ProbeReserved says that reads and writes, or sends and receives, of the number are caught.
	ProbeReserved = 1
	// ProbeRealAdapter says that the machine has an adapter of its own.
	ProbeRealAdapter = 2
)

// rdmaIoctlType is the type byte of the ioctls of RDMA devices.
const rdmaIoctlType = 0x1b

// filterConfig is what a filter depends on.
type filterConfig struct {
	FDRanges
	realAdapter bool
}

// decideIn ends with a verdict if the loaded value is in one of the reserves.
func decideIn(verdict program, reserves ...RangeList) (p program) {
	for _, r := range slices.Concat(reserves...) {
		p = append(p, when(unix.BPF_JGE, uint32(r.First), unless(unix.BPF_JGE, uint32(r.End), verdict))...)
	}
	return p
}

// notifyIn catches a call whose descriptor is in one of the reserves, and passes others.
func (s signature) notifyIn(reserves ...RangeList) program {
	return slices.Concat(s.load(0), decideIn(notify(), reserves...), allow())
}

// load loads the low half of one of a Call's arguments.
func (s signature) load(i uint32) program {
	from := s.source(i)
	if from.register == 0 {
		return loadConstant(uint32(from.constant))
	}
	return loadArg(from.register - 1)
}

// whenMarked runs body if the call has a marker.
func whenMarked(marker uint64, body program) program {
	lowHalf := slices.Concat(loadArg(markerRegister), when(unix.BPF_JEQ, uint32(marker), body))
	return slices.Concat(loadHighHalf(markerRegister), when(unix.BPF_JEQ, uint32(marker>>32), lowHalf))
}

// obeyMarker ends with a verdict if the call has the PassMarker or the CatchMarker.
func obeyMarker() program {
	return slices.Concat(whenMarked(PassMarker, allow()), whenMarked(CatchMarker, notify()))
}

func (c filterConfig) answerProbe() program {
	answer := unix.Errno(ProbeAnswer)
	if c.realAdapter {
		answer += ProbeRealAdapter
	}
	return slices.Concat(loadArg(0), decideIn(fail(answer+ProbeReserved), c.CharDevs, c.Sockets), fail(answer))
}

// pathRule decides on a call that has a path.
func (c filterConfig) pathRule(s signature) program {
	switch s.op {
	case Change, Relink:
		if !c.realAdapter { // there is nothing at a served path that they could change
			return allow()
		}
	case Open:
		if !c.realAdapter { // no served file can be created
			const exclusive = unix.O_CREAT | unix.O_EXCL
			creates := slices.Concat(s.load(2), and(exclusive), when(unix.BPF_JEQ, exclusive, allow()))
			return slices.Concat(obeyMarker(), creates, notify())
		}
	case Stat, Statx: // with AT_EMPTY_PATH and a descriptor, this is how fstat is spelt
		cwd := int32(unix.AT_FDCWD)
		onDescriptor := slices.Concat(s.load(0), unless(unix.BPF_JEQ, uint32(cwd), s.notifyIn(c.all())))
		isFstat := slices.Concat(s.load(s.op.flagsArg()), when(unix.BPF_JSET, unix.AT_EMPTY_PATH, onDescriptor))
		return slices.Concat(obeyMarker(), isFstat, notify())
	default:
	}
	return slices.Concat(obeyMarker(), notify())
}

// rule decides on a call. It never falls through.
func (c filterConfig) rule(s signature) program {
	switch s.op {
	case Fstat, Dup:
		return slices.Concat(obeyMarker(), s.notifyIn(c.all()))
	case Fcntl:
		isProbe := when(unix.BPF_JEQ, unix.F_GETFD, whenMarked(ProbeMarker, c.answerProbe()), allow())
		isNoDup := unless(unix.BPF_JEQ, unix.F_DUPFD, unless(unix.BPF_JEQ, unix.F_DUPFD_CLOEXEC, allow()))
		return slices.Concat(s.load(1), isProbe, isNoDup, obeyMarker(), s.notifyIn(c.all()))
	case Read, Write:
		return slices.Concat(obeyMarker(), s.notifyIn(c.CharDevs))
	case SendMsg, RecvMsg:
		return slices.Concat(obeyMarker(), s.notifyIn(c.Sockets))
	case SendTo:
		return s.notifyIn(c.Sockets)
	case RecvFrom: // only for the sender's address, whose length is the sixth argument
		noAddress := slices.Concat(loadArg(4), when(unix.BPF_JEQ, 0, loadHighHalf(4), when(unix.BPF_JEQ, 0, allow())))
		return slices.Concat(noAddress, s.notifyIn(c.Sockets))
	case Close:
		return slices.Concat(obeyMarker(), s.notifyIn(RangeList{Private()}))
	case CloseRange:
		endsBefore := slices.Concat(s.load(1), unless(unix.BPF_JGE, PrivateFirst, allow()))
		startsAfter := slices.Concat(s.load(0), when(unix.BPF_JGE, PrivateEnd, allow()))
		return slices.Concat(obeyMarker(), endsBefore, startsAfter, notify())
	case Socket:
		isRDMA := slices.Concat(s.load(2), when(unix.BPF_JEQ, unix.NETLINK_RDMA, notify()))
		return slices.Concat(s.load(0), when(unix.BPF_JEQ, unix.AF_NETLINK, isRDMA), allow())
	case Ioctl:
		return slices.Concat(s.load(1), and(0xff00), when(unix.BPF_JEQ, rdmaIoctlType<<8, notify()), allow())
	case GetLimit, SetLimit:
		return slices.Concat(s.load(0), unless(unix.BPF_JEQ, unix.RLIMIT_LOCKS, allow()), obeyMarker(), notify())
	case Prlimit:
		return slices.Concat(s.load(1), unless(unix.BPF_JEQ, unix.RLIMIT_LOCKS, allow()), obeyMarker(), notify())
	default:
		return c.pathRule(s)
	}
}

func (c filterConfig) compile() program {
	p := slices.Concat(load(offsetArch), unless(unix.BPF_JEQ, auditArch, allow()), load(offsetNr))
	all := signatures()
	for _, nr := range slices.Sorted(maps.Keys(all)) {
		if rule := c.rule(all[nr]); !slices.Equal(rule, allow()) {
			p = append(p, when(unix.BPF_JEQ, nr, rule)...)
		}
	}
	return append(p, allow()...)
}

// filter returns the filter for this machine.
func filter(n FDRanges) program { return filterConfig{n, MachineHasAdapter()}.compile() }

// AdapterDirs returns the directories that Linux has only on a machine with RDMA.
func AdapterDirs() []string {
	return []string{
		"/dev/infiniband", "/sys/class/misc/rdma_cm",
		"/sys/class/infiniband", "/sys/class/infiniband_verbs", "/sys/class/infiniband_mad",
	}
}

// MachineHasAdapter reports whether the machine itself has files where Verbena serves its own.
func MachineHasAdapter() bool {
	return slices.ContainsFunc(AdapterDirs(), func(dir string) bool { return unix.Access(dir, unix.F_OK) == nil })
}

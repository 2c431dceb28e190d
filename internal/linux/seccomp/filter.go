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
	// PassMarker has the filter allow a call that it would otherwise catch.
	PassMarker = 0x76657262656e6121
	// CatchMarker has the filter catch a call, whatever the number of its descriptor.
	CatchMarker = 0x76657262656e613f

	markerRegister = 5
)

// The library can query the filter about a descriptor number, by an fcntl(F_GETFD) with ProbeMarker
// in the sixth argument. That fails with the errno ProbeAnswer plus the bits that apply.
const (
	ProbeMarker = 0x76657262656e612e
	ProbeAnswer = 4000
	// ProbeReserved says that reads and writes, or sends and receives, of the number are caught.
	ProbeReserved = 1
	// ProbeRealAdapter says that the machine has an adapter of its own.
	ProbeRealAdapter = 2
	// ProbeShowIPoIB says that the filter has that option.
	ProbeShowIPoIB = 4
)

const (
	// ioctlTypeMask selects the type of an ioctl request (_IOC_TYPE).
	ioctlTypeMask = 0xff00
	// rdmaIoctlType is RDMA_IOCTL_MAGIC in that place. Both uverbs and umad use it.
	rdmaIoctlType = 0x1b << 8
)

// Options are a filter's choices.
type Options struct {
	// WatchMemory also catches the calls that take pages away from a process.
	WatchMemory bool
	// CallersPoll says that most calls come from threads that spin between them. Switching straight to the
	// supervisor and back would gather those on one core.
	CallersPoll bool
	// ShowIPoIB also catches the calls that describe network interfaces: those on NETLINK_ROUTE,
	// and the ioctls that IsInterfaceIoctl.
	ShowIPoIB bool
}

// filterConfig is what a filter depends on.
type filterConfig struct {
	FDRanges
	Options
	realAdapter bool        // the machine has an adapter of its own, whose files must stay out of reach
	ownCode     []codeRange // see findOwnCode
}

// filter returns the filter for this machine.
func filter(ranges FDRanges, options Options) program {
	config := filterConfig{FDRanges: ranges, Options: options, realAdapter: MachineHasAdapter()}
	if options.WatchMemory {
		config.ownCode = findOwnCode()
	}
	return config.compile()
}

// compile returns the whole filter: one rule for each system call, and allow for all others.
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

// rule returns the action for one system call. It never falls through.
func (c filterConfig) rule(s signature) program {
	if s.op.TakesPages() {
		return c.memoryRule(s)
	}
	switch s.op {
	case Fstat, Dup:
		return slices.Concat(obeyMarker(), s.notifyIn(c.all()))
	case Fcntl:
		return c.fcntlRule(s)
	case Uname, SetHostname:
		return notify()
	case Read, Write:
		if c.ShowIPoIB {
			return slices.Concat(obeyMarker(), s.notifyIn(slices.Concat(c.CharDevs, c.Sockets)))
		}
		return slices.Concat(obeyMarker(), s.notifyIn(c.CharDevs))
	case List:
		return slices.Concat(obeyMarker(), s.notifyIn(c.CharDevs))
	case SendMsg, RecvMsg:
		return slices.Concat(obeyMarker(), s.notifyIn(c.Sockets))
	case SendTo: // it has a sixth argument, and so no room for a marker
		return s.notifyIn(c.Sockets)
	case RecvFrom: // likewise
		if c.ShowIPoIB {
			return s.notifyIn(c.Sockets)
		}
		const addressRegister = 4 // RDMA netlink needs only the sender's address changed
		return slices.Concat(whenNull(addressRegister, allow()), s.notifyIn(c.Sockets))
	case Close:
		return slices.Concat(obeyMarker(), s.notifyIn(RangeList{Private()}))
	case CloseRange:
		endsBefore := slices.Concat(s.load(1), unless(unix.BPF_JGE, PrivateFirst, allow()))
		startsAfter := slices.Concat(s.load(0), when(unix.BPF_JGE, PrivateEnd, allow()))
		return slices.Concat(obeyMarker(), endsBefore, startsAfter, notify())
	case Socket:
		return c.socketRule(s)
	case Ioctl:
		return c.ioctlRule(s)
	case GetLimit, SetLimit:
		return limitRule(s.load(0))
	case Prlimit:
		return limitRule(s.load(1))
	default:
		return c.pathRule(s)
	}
}

// socketRule catches the making of netlink sockets. The library makes those of NETLINK_ROUTE itself.
func (c filterConfig) socketRule(s signature) program {
	byProtocol := slices.Concat(s.load(2), when(unix.BPF_JEQ, unix.NETLINK_RDMA, notify()))
	if c.ShowIPoIB {
		byProtocol = append(byProtocol, when(unix.BPF_JEQ, unix.NETLINK_ROUTE, obeyMarker(), notify())...)
	}
	return slices.Concat(s.load(0), when(unix.BPF_JEQ, unix.AF_NETLINK, byProtocol), allow())
}

// IsInterfaceIoctl reports whether an ioctl asks for an interface's link address or its flags.
func IsInterfaceIoctl(request Arg) bool {
	return uint32(request) == unix.SIOCGIFHWADDR || uint32(request) == unix.SIOCGIFFLAGS
}

func (c filterConfig) ioctlRule(s signature) program {
	var onInterface program
	if c.ShowIPoIB {
		onInterface = slices.Concat(
			when(unix.BPF_JEQ, unix.SIOCGIFHWADDR, notify()),
			when(unix.BPF_JEQ, unix.SIOCGIFFLAGS, notify()),
		)
	}
	isRDMA := when(unix.BPF_JEQ, rdmaIoctlType, notify())
	return slices.Concat(s.load(1), onInterface, and(ioctlTypeMask), isRDMA, allow())
}

// fcntlRule answers the library's probes, and catches duplications of reserved descriptors.
func (c filterConfig) fcntlRule(s signature) program {
	return slices.Concat(
		s.load(1),
		when(unix.BPF_JEQ, unix.F_GETFD, whenMarked(ProbeMarker, c.answerProbe()), allow()),
		unless(unix.BPF_JEQ, unix.F_DUPFD, unless(unix.BPF_JEQ, unix.F_DUPFD_CLOEXEC, allow())),
		obeyMarker(),
		s.notifyIn(c.all()),
	)
}

func (c filterConfig) answerProbe() program {
	answer := unix.Errno(ProbeAnswer)
	if c.realAdapter {
		answer += ProbeRealAdapter
	}
	if c.ShowIPoIB {
		answer += ProbeShowIPoIB
	}
	reserved := whenIn(slices.Concat(c.CharDevs, c.Sockets), fail(answer+ProbeReserved))
	return slices.Concat(loadLowHalf(0), reserved, fail(answer))
}

// limitRule catches the calls on RLIMIT_LOCKS, which carries a process's host.
func limitRule(loadResource program) program {
	otherResource := unless(unix.BPF_JEQ, unix.RLIMIT_LOCKS, allow())
	return slices.Concat(loadResource, otherResource, obeyMarker(), notify())
}

// pathRule returns the action for a call that has a path. A filter cannot read the path, so it
// catches all but those that cannot concern a served file.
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
	case Bind:
		const kind = unix.MS_BIND | unix.MS_REMOUNT
		return slices.Concat(s.load(2), and(kind), when(unix.BPF_JEQ, unix.MS_BIND, notify()), allow())
	case Stat, Statx: // with AT_EMPTY_PATH and a descriptor, these are an fstat
		cwd := int32(unix.AT_FDCWD)
		onDescriptor := slices.Concat(s.load(0), unless(unix.BPF_JEQ, uint32(cwd), s.notifyIn(c.all())))
		isFstat := when(unix.BPF_JSET, unix.AT_EMPTY_PATH, onDescriptor)
		return slices.Concat(obeyMarker(), s.load(s.op.flagsArg()), isFstat, notify())
	default:
	}
	return slices.Concat(obeyMarker(), notify())
}

// load loads the low half of Args[i].
func (s signature) load(i uint32) program {
	from := s.source(i)
	if from.isConstant {
		return loadConstant(uint32(from.constant))
	}
	return loadLowHalf(from.register)
}

// notifyIn catches a call whose descriptor, Args[0], is in one of the ranges, and allows others.
func (s signature) notifyIn(ranges RangeList) program {
	return slices.Concat(s.load(0), whenIn(ranges, notify()), allow())
}

// whenIn returns an action if the accumulator is in one of the ranges.
func whenIn(ranges RangeList, action program) program {
	var p program
	for _, r := range ranges {
		belowEnd := unless(unix.BPF_JGE, uint32(r.End), action)
		p = append(p, when(unix.BPF_JGE, uint32(r.First), belowEnd)...)
	}
	return p
}

// whenNull runs body if an argument of the system call is a null pointer.
func whenNull(register uint32, body program) program {
	highHalf := slices.Concat(loadHighHalf(register), when(unix.BPF_JEQ, 0, body))
	return slices.Concat(loadLowHalf(register), when(unix.BPF_JEQ, 0, highHalf))
}

// whenMarked runs body if the call carries a marker.
func whenMarked(marker uint64, body program) program {
	lowHalf := slices.Concat(loadLowHalf(markerRegister), when(unix.BPF_JEQ, uint32(marker), body))
	return slices.Concat(loadHighHalf(markerRegister), when(unix.BPF_JEQ, uint32(marker>>32), lowHalf))
}

// obeyMarker returns an action if the call carries the PassMarker or the CatchMarker.
func obeyMarker() program {
	return slices.Concat(whenMarked(PassMarker, allow()), whenMarked(CatchMarker, notify()))
}

// AdapterDirs returns the directories that Linux has only on a machine with RDMA.
func AdapterDirs() []string {
	return []string{
		"/dev/infiniband", "/sys/class/misc/rdma_cm",
		"/sys/class/infiniband", "/sys/class/infiniband_verbs", "/sys/class/infiniband_mad",
	}
}

// MachineHasAdapter reports whether the machine itself has files where Verbena serves its own.
func MachineHasAdapter() bool {
	exists := func(dir string) bool { return unix.Access(dir, unix.F_OK) == nil }
	return slices.ContainsFunc(AdapterDirs(), exists)
}

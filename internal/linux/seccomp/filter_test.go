//go:build linux

package seccomp

import (
	"encoding/binary"
	"maps"
	"math"
	"testing"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

const (
	allowed = unix.SECCOMP_RET_ALLOW
	caught  = unix.SECCOMP_RET_USER_NOTIF
)

// These are descriptors under a limit of 4096.
const (
	ordinaryFD = 5
	uverbsFD   = 256
	charDevFD  = 992
	socketFD   = 1008
)

// args are the six arguments of a system call.
type args = [6]int64

// interpreter runs a filter as the kernel would.
type interpreter struct {
	t  *testing.T
	vm *bpf.VM
}

func newInterpreter(t *testing.T, realAdapter bool) interpreter {
	return interpret(t, filterConfig{FDRanges: fdRangesBelow(4096), realAdapter: realAdapter})
}

func interpret(t *testing.T, config filterConfig) interpreter {
	var code []bpf.Instruction
	for _, i := range config.compile() {
		code = append(code, bpf.RawInstruction{Op: i.Code, Jt: i.Jt, Jf: i.Jf, K: i.K}.Disassemble())
	}
	vm, err := bpf.NewVM(code)
	if err != nil {
		t.Fatal(err)
	}
	return interpreter{t: t, vm: vm}
}

// run returns the filter's action. The VM is made for packets, so it loads words in network order.
func (i interpreter) run(arch, nr uint32, a args) uint32 {
	words := []uint32{nr, arch, 0, 0}
	for _, arg := range a {
		words = append(words, uint32(arg), uint32(arg>>32))
	}
	data, _ := binary.Append(nil, binary.BigEndian, words)
	action, err := i.vm.Run(data)
	if err != nil {
		i.t.Fatal(err)
	}
	return uint32(action)
}

type filterCase struct {
	name string
	nr   uint32
	args args
	want uint32
}

func (i interpreter) check(cases []filterCase) {
	i.t.Helper()
	for _, c := range cases {
		if got := i.run(auditArch, c.nr, c.args); got != c.want {
			i.t.Errorf("%s: the action is %#x, want %#x", c.name, got, c.want)
		}
	}
}

func TestWhichCallsAreCaught(t *testing.T) {
	const cwd, empty = unix.AT_FDCWD, unix.AT_EMPTY_PATH
	newInterpreter(t, false).check([]filterCase{
		{"getpid", unix.SYS_GETPID, args{}, allowed},
		{"open", unix.SYS_OPENAT, args{cwd, 1, unix.O_RDWR}, caught},
		{"open that may create", unix.SYS_OPENAT, args{cwd, 1, unix.O_CREAT}, caught},
		{"open that must create", unix.SYS_OPENAT, args{cwd, 1, unix.O_CREAT | unix.O_EXCL}, allowed},
		{"openat2", unix.SYS_OPENAT2, args{cwd, 1, unix.O_CREAT | unix.O_EXCL}, caught},
		{"chdir", unix.SYS_CHDIR, args{1}, caught},
		{"unlink", unix.SYS_UNLINKAT, args{cwd, 1}, allowed},
		{"rename", unix.SYS_RENAMEAT2, args{cwd, 1, cwd, 1}, allowed},

		{"stat of a path", unix.SYS_NEWFSTATAT, args{ordinaryFD, 1, 1, 0}, caught},
		{"stat of a descriptor", unix.SYS_NEWFSTATAT, args{ordinaryFD, 1, 1, empty}, allowed},
		{"stat of a device", unix.SYS_NEWFSTATAT, args{uverbsFD, 1, 1, empty}, caught},
		{"stat of the directory", unix.SYS_NEWFSTATAT, args{cwd, 1, 1, empty}, caught},
		{"statx of a descriptor", unix.SYS_STATX, args{ordinaryFD, 1, empty}, allowed},
		{"statx of a device", unix.SYS_STATX, args{uverbsFD, 1, empty}, caught},
		{"fstat below the ranges", unix.SYS_FSTAT, args{uverbsFD - 1}, allowed},
		{"fstat of a device", unix.SYS_FSTAT, args{uverbsFD}, caught},

		{"dup", unix.SYS_DUP, args{ordinaryFD}, allowed},
		{"dup of a device", unix.SYS_DUP, args{charDevFD}, caught},
		{"F_DUPFD", unix.SYS_FCNTL, args{charDevFD, unix.F_DUPFD}, caught},
		{"F_DUPFD_CLOEXEC", unix.SYS_FCNTL, args{charDevFD, unix.F_DUPFD_CLOEXEC}, caught},
		{"F_GETFD", unix.SYS_FCNTL, args{charDevFD, unix.F_GETFD}, allowed},
		{"F_SETFL", unix.SYS_FCNTL, args{charDevFD, unix.F_SETFL}, allowed},

		{"a doorbell", unix.SYS_WRITE, args{uverbsFD}, allowed},
		{"junk above an int", unix.SYS_READ, args{1<<32 | charDevFD}, caught},
		{"recvfrom without an address", unix.SYS_RECVFROM, args{socketFD}, allowed},
		{"recvfrom with a low address", unix.SYS_RECVFROM, args{0: socketFD, 4: 1}, caught},
		{"recvfrom with a high address", unix.SYS_RECVFROM, args{0: socketFD, 4: 1 << 32}, caught},

		{"RDMA netlink", unix.SYS_SOCKET, args{unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_RDMA}, caught},
		{"other netlink", unix.SYS_SOCKET, args{unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_ROUTE}, allowed},
		{"IP protocol 20", unix.SYS_SOCKET, args{unix.AF_INET, unix.SOCK_RAW, unix.NETLINK_RDMA}, allowed},
		{"RDMA_VERBS_IOCTL", unix.SYS_IOCTL, args{ordinaryFD, 0xc0181b01}, caught},
		{"a terminal's ioctl", unix.SYS_IOCTL, args{charDevFD, unix.TIOCINQ}, allowed},

		{"dup3 onto a private number", unix.SYS_DUP3, args{ordinaryFD, PrivateFirst}, caught},
		{"dup3 from a private number", unix.SYS_DUP3, args{PrivateFirst, ordinaryFD}, allowed},
		{"close_range below", unix.SYS_CLOSE_RANGE, args{3, PrivateFirst - 1}, allowed},
		{"close_range into", unix.SYS_CLOSE_RANGE, args{3, PrivateFirst}, caught},
		{"close_range out of", unix.SYS_CLOSE_RANGE, args{PrivateEnd - 1, math.MaxUint32}, caught},
		{"close_range above", unix.SYS_CLOSE_RANGE, args{PrivateEnd, math.MaxUint32}, allowed},

		{"getrlimit of locks", unix.SYS_GETRLIMIT, args{unix.RLIMIT_LOCKS}, caught},
		{"setrlimit of files", unix.SYS_SETRLIMIT, args{unix.RLIMIT_NOFILE}, allowed},
		{"prlimit of locks", unix.SYS_PRLIMIT64, args{0, unix.RLIMIT_LOCKS}, caught},
		{"prlimit of files", unix.SYS_PRLIMIT64, args{unix.RLIMIT_LOCKS, unix.RLIMIT_NOFILE}, allowed},
	})
}

func TestCallsThatChangeFilesAreCaughtBesideARealAdapter(t *testing.T) {
	const cwd = unix.AT_FDCWD
	newInterpreter(t, true).check([]filterCase{
		{"open that must create", unix.SYS_OPENAT, args{cwd, 1, unix.O_CREAT | unix.O_EXCL}, caught},
		{"unlink", unix.SYS_UNLINKAT, args{cwd, 1}, caught},
		{"rename", unix.SYS_RENAMEAT2, args{cwd, 1, cwd, 1}, caught},
		{"unlink that may pass", unix.SYS_UNLINKAT, args{0: cwd, 5: PassMarker}, allowed},
	})
}

func TestMarkers(t *testing.T) {
	newInterpreter(t, false).check([]filterCase{
		{"open that may pass", unix.SYS_OPENAT, args{5: PassMarker}, allowed},
		{"read that may pass", unix.SYS_READ, args{0: charDevFD, 5: PassMarker}, allowed},
		{"close that may pass", unix.SYS_CLOSE, args{0: PrivateFirst, 5: PassMarker}, allowed},
		{"prlimit that may pass", unix.SYS_PRLIMIT64, args{1: unix.RLIMIT_LOCKS, 5: PassMarker}, allowed},
		{"marked read", unix.SYS_READ, args{0: ordinaryFD, 5: CatchMarker}, caught},
		{"marked fstat", unix.SYS_FSTAT, args{0: ordinaryFD, 5: CatchMarker}, caught},
		{"marked sendmsg", unix.SYS_SENDMSG, args{0: ordinaryFD, 5: CatchMarker}, caught},
		{"only the low half", unix.SYS_READ, args{0: ordinaryFD, 5: CatchMarker & math.MaxUint32}, allowed},
		{"only the high half", unix.SYS_READ, args{0: ordinaryFD, 5: CatchMarker &^ math.MaxUint32}, allowed},
		{"sendto, which has six arguments", unix.SYS_SENDTO, args{0: socketFD, 5: PassMarker}, caught},
		{"a call that is never caught", unix.SYS_GETPID, args{5: CatchMarker}, allowed},
	})
}

func TestEachDescriptorIsCaughtOnlyInItsRanges(t *testing.T) {
	filter := newInterpreter(t, false)
	ranges := fdRangesBelow(4096)
	for nr, reserved := range map[uint32]RangeList{
		unix.SYS_READ:    ranges.CharDevs,
		unix.SYS_WRITE:   ranges.CharDevs,
		unix.SYS_SENDTO:  ranges.Sockets,
		unix.SYS_SENDMSG: ranges.Sockets,
		unix.SYS_RECVMSG: ranges.Sockets,
		unix.SYS_CLOSE:   {Private()},
	} {
		for fd := -1; fd <= 4096; fd++ {
			isCaught := filter.run(auditArch, nr, args{int64(fd)}) == caught
			if isCaught != reserved.Has(fd) {
				t.Fatalf("system call %d on descriptor %d is caught: %v", nr, fd, isCaught)
			}
		}
	}
}

func TestTheFilterAnswersProbes(t *testing.T) {
	probe := func(fd int64) args { return args{0: fd, 1: unix.F_GETFD, 5: ProbeMarker} }
	const answer = unix.SECCOMP_RET_ERRNO | ProbeAnswer
	newInterpreter(t, false).check([]filterCase{
		{"an ordinary number", unix.SYS_FCNTL, probe(ordinaryFD), answer},
		{"that of uverbs", unix.SYS_FCNTL, probe(uverbsFD), answer},
		{"that of a character device", unix.SYS_FCNTL, probe(charDevFD), answer + ProbeReserved},
		{"that of a socket", unix.SYS_FCNTL, probe(socketFD), answer + ProbeReserved},
	})
	newInterpreter(t, true).check([]filterCase{
		{"beside a real adapter", unix.SYS_FCNTL, probe(ordinaryFD), answer + ProbeRealAdapter},
	})
}

// Serve could not decode a call that is not in the table, or one of another architecture.
func TestOnlyKnownCallsAreCaught(t *testing.T) {
	filter := newInterpreter(t, true)
	known := signatures()
	marked := args{5: CatchMarker}
	for nr := range uint32(1024) {
		if _, found := known[nr]; !found && filter.run(auditArch, nr, marked) != allowed {
			t.Errorf("the unknown system call %d is not allowed", nr)
		}
	}
	for nr := range maps.Keys(known) {
		if filter.run(unix.AUDIT_ARCH_I386, nr, marked) != allowed {
			t.Errorf("system call %d of i386 is not allowed", nr)
		}
	}
}

func TestArgumentsAreDecodedIntoTheOrderOfTheirOp(t *testing.T) {
	const noFollow = unix.AT_SYMLINK_NOFOLLOW
	for _, c := range []struct {
		nr      uint32
		op      Op
		args    [3]int
		atFlags int
	}{
		{unix.SYS_OPENAT, Open, [3]int{10, 11, 12}, 0},
		{unix.SYS_NEWFSTATAT, Stat, [3]int{10, 11, 12}, 13},
		{unix.SYS_STATX, Statx, [3]int{10, 11, 12}, 12},
		{unix.SYS_FACCESSAT, Access, [3]int{10, 11, 12}, 0},
		{unix.SYS_FACCESSAT2, Access, [3]int{10, 11, 12}, 13},
		{unix.SYS_READLINKAT, Readlink, [3]int{10, 11, 12}, noFollow},
		{unix.SYS_CHDIR, Chdir, [3]int{unix.AT_FDCWD, 10, 0}, 0},
		{unix.SYS_LGETXATTR, GetXattr, [3]int{unix.AT_FDCWD, 10, noFollow}, noFollow},
		{unix.SYS_FCHOWNAT, Change, [3]int{10, 11, 14}, 14},
		{unix.SYS_SYMLINKAT, Change, [3]int{11, 12, noFollow}, noFollow},
		{unix.SYS_DUP3, Close, [3]int{11, 0, 0}, 0},
		{unix.SYS_RECVFROM, RecvFrom, [3]int{10, 14, 15}, 0},
	} {
		var call Call
		signatures()[c.nr].decode(&call, [6]uint64{10, 11, 12, 13, 14, 15})
		got := [3]int{call.Args[0].Int(), call.Args[1].Int(), call.Args[2].Int()}
		if call.Op != c.op || got != c.args || call.AtFlags() != c.atFlags {
			t.Errorf("got operation %d%v with flags %#x, want %+v", call.Op, got, call.AtFlags(), c)
		}
	}
}

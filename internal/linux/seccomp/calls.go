//go:build linux

package seccomp

import (
	"maps"

	"golang.org/x/sys/unix"
)

// Op is what a caught call does, whichever of its spellings was used. The
// comments give a Call's arguments.
type Op uint8

// The calls that are caught.
const (
	Open      Op = iota + 1 // dir, path, flags
	OpenHow                 // dir, path, struct open_how
	Stat                    // dir, path, struct stat, flags
	Statx                   // dir, path, flags, mask, struct statx
	Access                  // dir, path, mode, flags
	Readlink                // dir, path
	Chdir                   // dir, path
	GetXattr                // dir, path, flags
	ListXattr               // dir, path, flags

	// Change and Relink are caught only on a machine that has an adapter of its own.
	Change // dir, path, flags: makes or removes a file, or sets its attributes
	Relink // dir, path, dir, path: renames or links a file

	Fstat      // fd, struct stat
	Dup        // fd
	Fcntl      // fd, F_DUPFD or F_DUPFD_CLOEXEC, least number
	Close      // fd: closes it, or puts a duplicate in its place
	CloseRange // first, last, flags
	Socket     // domain, type, protocol: always NETLINK_RDMA
	SendTo     // fd, buffer, length
	SendMsg    // fd, struct msghdr
	RecvFrom   // fd, address, the address's length
	RecvMsg    // fd, struct msghdr
	Ioctl      // fd, request, argument: always of RDMA's type
	Read       // fd, buffer, length
	Write      // fd, buffer, length

	GetLimit // resource, struct rlimit: always RLIMIT_LOCKS, as in the next two
	SetLimit // resource, struct rlimit
	Prlimit  // pid, resource, new struct rlimit, old struct rlimit
)

// HasPath reports whether the first two arguments are a directory and a path.
func (op Op) HasPath() bool { return op >= Open && op <= Relink }

// source says where one of a Call's arguments comes from.
type source struct {
	register uint32 // from 1; 0 stands for the constant
	constant int
}

// arg is an argument of the system call, from 0.
func arg(i uint32) source { return source{register: i + 1} }

func constant(value int) source { return source{constant: value} }

// spelling is one system call.
type spelling struct {
	op   Op
	args []source // nil if the system call has them in the Op's order
}

func spelt(op Op, args ...source) spelling { return spelling{op, args} }

// atCWD is a call whose first argument is a path, with no directory before it.
func atCWD(op Op, rest ...source) spelling {
	return spelling{op, append([]source{constant(unix.AT_FDCWD), arg(0)}, rest...)}
}

// source returns where one of the Call's arguments comes from.
func (s spelling) source(i uint32) source {
	switch {
	case s.args == nil:
		return arg(i)
	case i < uint32(len(s.args)):
		return s.args[i]
	}
	return constant(0)
}

// decode fills in what a call does, and its arguments.
func (s spelling) decode(c *Call, registers [6]uint64) {
	c.Op = s.op
	c.FromLibrary = registers[markerRegister] == CatchMarker
	for i := range uint32(len(c.Args)) {
		if from := s.source(i); from.register == 0 {
			c.Args[i] = Arg(from.constant)
		} else {
			c.Args[i] = Arg(registers[from.register-1])
		}
	}
}

func spellings() map[uint32]spelling {
	noFollow := constant(unix.AT_SYMLINK_NOFOLLOW)
	all := map[uint32]spelling{
		unix.SYS_OPENAT:     spelt(Open),
		unix.SYS_OPENAT2:    spelt(OpenHow),
		unix.SYS_NEWFSTATAT: spelt(Stat),
		unix.SYS_STATX:      spelt(Statx),
		unix.SYS_FACCESSAT:  spelt(Access, arg(0), arg(1), arg(2)),
		unix.SYS_FACCESSAT2: spelt(Access),
		unix.SYS_READLINKAT: spelt(Readlink),
		unix.SYS_CHDIR:      atCWD(Chdir),
		unix.SYS_GETXATTR:   atCWD(GetXattr),
		unix.SYS_LGETXATTR:  atCWD(GetXattr, noFollow),
		unix.SYS_LISTXATTR:  atCWD(ListXattr),
		unix.SYS_LLISTXATTR: atCWD(ListXattr, noFollow),

		unix.SYS_TRUNCATE:      atCWD(Change),
		unix.SYS_SETXATTR:      atCWD(Change),
		unix.SYS_LSETXATTR:     atCWD(Change, noFollow),
		unix.SYS_REMOVEXATTR:   atCWD(Change),
		unix.SYS_LREMOVEXATTR:  atCWD(Change, noFollow),
		unix.SYS_SETXATTRAT:    spelt(Change),
		unix.SYS_REMOVEXATTRAT: spelt(Change),
		unix.SYS_FCHMODAT:      spelt(Change, arg(0), arg(1)),
		unix.SYS_FCHMODAT2:     spelt(Change, arg(0), arg(1), arg(3)),
		unix.SYS_FCHOWNAT:      spelt(Change, arg(0), arg(1), arg(4)),
		unix.SYS_UTIMENSAT:     spelt(Change, arg(0), arg(1), arg(3)),
		unix.SYS_UNLINKAT:      spelt(Change, arg(0), arg(1), noFollow),
		unix.SYS_MKDIRAT:       spelt(Change, arg(0), arg(1), noFollow),
		unix.SYS_MKNODAT:       spelt(Change, arg(0), arg(1), noFollow),
		unix.SYS_SYMLINKAT:     spelt(Change, arg(1), arg(2), noFollow),
		unix.SYS_LINKAT:        spelt(Relink),
		unix.SYS_RENAMEAT:      spelt(Relink),
		unix.SYS_RENAMEAT2:     spelt(Relink),

		unix.SYS_FSTAT:       spelt(Fstat),
		unix.SYS_DUP:         spelt(Dup),
		unix.SYS_FCNTL:       spelt(Fcntl),
		unix.SYS_CLOSE:       spelt(Close),
		unix.SYS_DUP3:        spelt(Close, arg(1)),
		unix.SYS_CLOSE_RANGE: spelt(CloseRange),
		unix.SYS_SOCKET:      spelt(Socket),
		unix.SYS_SENDTO:      spelt(SendTo),
		unix.SYS_SENDMSG:     spelt(SendMsg),
		unix.SYS_RECVFROM:    spelt(RecvFrom, arg(0), arg(4), arg(5)),
		unix.SYS_RECVMSG:     spelt(RecvMsg),
		unix.SYS_IOCTL:       spelt(Ioctl),
		unix.SYS_READ:        spelt(Read),
		unix.SYS_WRITE:       spelt(Write),

		unix.SYS_GETRLIMIT: spelt(GetLimit),
		unix.SYS_SETRLIMIT: spelt(SetLimit),
		unix.SYS_PRLIMIT64: spelt(Prlimit),
	}
	maps.Copy(all, legacySpellings())
	return all
}

//go:build linux

package seccomp

import (
	"maps"

	"golang.org/x/sys/unix"
)

// Op is what a caught system call does. Several system calls may share one: open, creat and
// openat are all an Open.
type Op uint8

// These are the operations that are caught. The comments list the Args of a Call.
const (
	Open      Op = iota + 1 // dir, path, flags
	OpenHow                 // dir, path, struct open_how
	Stat                    // dir, path, struct stat, flags
	Statx                   // dir, path, flags, mask, struct statx
	Access                  // dir, path, mode, flags
	Readlink                // dir, path, buffer, length
	Chdir                   // dir, path
	GetXattr                // dir, path, flags
	ListXattr               // dir, path, flags
	StatFS                  // dir, path, struct statfs
	Bind                    // dir, path, flags: a mount with MS_BIND, of that path
	OpenTree                // dir, path

	// Change and Relink are caught only on a machine that has an adapter of its own.
	Change // dir, path, flags: makes or removes a file, or sets its attributes
	Relink // dir, path, dir, path: renames or links a file

	Fstat      // fd, struct stat
	Dup        // fd
	Fcntl      // fd, F_DUPFD or F_DUPFD_CLOEXEC, least number
	Close      // fd: closes it, or puts a duplicate in its place
	CloseRange // first, last, flags
	Socket     // domain, type, protocol: NETLINK_RDMA or, with Options.ShowIPoIB, NETLINK_ROUTE
	SendTo     // fd, buffer, length, flags, address, the address's length
	SendMsg    // fd, struct msghdr
	RecvFrom   // fd, address, the address's length, buffer, length, flags
	RecvMsg    // fd, struct msghdr, flags
	Ioctl      // fd, request, argument: of RDMA's type, or one that IsInterfaceIoctl
	Read       // fd, buffer, length
	Write      // fd, buffer, length
	List       // fd, buffer, length: a getdents64

	Uname       // struct utsname
	SetHostname // name, length

	GetLimit // resource, struct rlimit: always RLIMIT_LOCKS, as in the next two
	SetLimit // resource, struct rlimit
	Prlimit  // pid, resource, new struct rlimit, old struct rlimit

	// These are caught only with Options.WatchMemory.
	Unmap      // address, length
	Remap      // address, length, new length, flags, new address
	MapOver    // address, length: an mmap with MAP_FIXED
	Advise     // address, length, advice: one that discards pages
	Detach     // address: an shmdt
	AttachOver // id, address: an shmat with SHM_REMAP
	Truncate   // fd, length
	Allocate   // fd, mode, offset, length: an fallocate that punches a hole
)

// HasPath reports whether the first two arguments are a directory and a path.
func (op Op) HasPath() bool { return op >= Open && op <= Relink }

// source says where one of a Call's Args comes from: an argument of the system call, or a constant.
type source struct {
	isConstant bool
	register   uint32 // the index of the system call's argument
	constant   int
}

func arg(i uint32) source       { return source{register: i} }
func constant(value int) source { return source{isConstant: true, constant: value} }

// signature says how one system call maps to an Op and its Args.
type signature struct {
	op   Op
	args []source // nil if the system call has them in the Op's order
}

// is returns the signature of a system call that is an Op with the given Args.
func is(op Op, args ...source) signature { return signature{op: op, args: args} }

// atCWD returns the signature of a system call whose first argument is a path, with no
// directory before it.
func atCWD(op Op, rest ...source) signature {
	args := []source{constant(unix.AT_FDCWD), arg(0)}
	return is(op, append(args, rest...)...)
}

// source returns where Args[i] comes from.
func (s signature) source(i uint32) source {
	switch {
	case s.args == nil:
		return arg(i)
	case i < uint32(len(s.args)):
		return s.args[i]
	}
	return constant(0)
}

// decode fills in a Call from the arguments of its system call.
func (s signature) decode(c *Call, registers [6]uint64) {
	c.Op = s.op
	c.FromLibrary = registers[markerRegister] == CatchMarker
	for i := range uint32(len(c.Args)) {
		if from := s.source(i); from.isConstant {
			c.Args[i] = Arg(from.constant)
		} else {
			c.Args[i] = Arg(registers[from.register])
		}
	}
}

// signatures returns every system call that the filter may catch, by its number.
func signatures() map[uint32]signature {
	noFollow := constant(unix.AT_SYMLINK_NOFOLLOW)
	all := map[uint32]signature{
		unix.SYS_OPENAT:     is(Open),
		unix.SYS_OPENAT2:    is(OpenHow),
		unix.SYS_NEWFSTATAT: is(Stat),
		unix.SYS_STATX:      is(Statx),
		unix.SYS_FACCESSAT:  is(Access, arg(0), arg(1), arg(2)),
		unix.SYS_FACCESSAT2: is(Access),
		unix.SYS_READLINKAT: is(Readlink),
		unix.SYS_CHDIR:      atCWD(Chdir),
		unix.SYS_GETXATTR:   atCWD(GetXattr),
		unix.SYS_LGETXATTR:  atCWD(GetXattr, noFollow),
		unix.SYS_LISTXATTR:  atCWD(ListXattr),
		unix.SYS_LLISTXATTR: atCWD(ListXattr, noFollow),
		unix.SYS_STATFS:     atCWD(StatFS, arg(1)),
		unix.SYS_MOUNT:      atCWD(Bind, arg(3)),
		unix.SYS_OPEN_TREE:  is(OpenTree),

		unix.SYS_TRUNCATE:      atCWD(Change),
		unix.SYS_SETXATTR:      atCWD(Change),
		unix.SYS_LSETXATTR:     atCWD(Change, noFollow),
		unix.SYS_REMOVEXATTR:   atCWD(Change),
		unix.SYS_LREMOVEXATTR:  atCWD(Change, noFollow),
		unix.SYS_SETXATTRAT:    is(Change),
		unix.SYS_REMOVEXATTRAT: is(Change),
		unix.SYS_FCHMODAT:      is(Change, arg(0), arg(1)),
		unix.SYS_FCHMODAT2:     is(Change, arg(0), arg(1), arg(3)),
		unix.SYS_FCHOWNAT:      is(Change, arg(0), arg(1), arg(4)),
		unix.SYS_UTIMENSAT:     is(Change, arg(0), arg(1), arg(3)),
		unix.SYS_UNLINKAT:      is(Change, arg(0), arg(1), noFollow),
		unix.SYS_MKDIRAT:       is(Change, arg(0), arg(1), noFollow),
		unix.SYS_MKNODAT:       is(Change, arg(0), arg(1), noFollow),
		unix.SYS_SYMLINKAT:     is(Change, arg(1), arg(2), noFollow),
		unix.SYS_LINKAT:        is(Relink),
		unix.SYS_RENAMEAT:      is(Relink),
		unix.SYS_RENAMEAT2:     is(Relink),

		unix.SYS_FSTAT:       is(Fstat),
		unix.SYS_DUP:         is(Dup),
		unix.SYS_FCNTL:       is(Fcntl),
		unix.SYS_CLOSE:       is(Close),
		unix.SYS_DUP3:        is(Close, arg(1)),
		unix.SYS_CLOSE_RANGE: is(CloseRange),
		unix.SYS_SOCKET:      is(Socket),
		unix.SYS_SENDTO:      is(SendTo),
		unix.SYS_SENDMSG:     is(SendMsg),
		unix.SYS_RECVFROM:    is(RecvFrom, arg(0), arg(4), arg(5), arg(1), arg(2), arg(3)),
		unix.SYS_RECVMSG:     is(RecvMsg),
		unix.SYS_IOCTL:       is(Ioctl),
		unix.SYS_READ:        is(Read),
		unix.SYS_WRITE:       is(Write),
		unix.SYS_GETDENTS64:  is(List),

		unix.SYS_UNAME:       is(Uname),
		unix.SYS_SETHOSTNAME: is(SetHostname),

		unix.SYS_GETRLIMIT: is(GetLimit),
		unix.SYS_SETRLIMIT: is(SetLimit),
		unix.SYS_PRLIMIT64: is(Prlimit),
	}
	maps.Copy(all, legacySignatures())
	maps.Copy(all, memorySignatures())
	return all
}

//go:build linux

package trap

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
	Access                  // dir, path, mode
	Readlink                // dir, path
	Chdir                   // dir, path
	GetXattr                // dir, path
	ListXattr               // dir, path
	Fstat                   // fd, struct stat
	Dup                     // fd
	Fcntl                   // fd, F_DUPFD or F_DUPFD_CLOEXEC, least number
	Socket                  // domain, type, protocol: always NETLINK_RDMA
	SendTo                  // fd, buffer, length
	SendMsg                 // fd, struct msghdr
	Ioctl                   // fd, request, argument: always of RDMA's type
	Read                    // fd, buffer, length
	Write                   // fd, buffer, length
	GetLimit                // resource, struct rlimit: always RLIMIT_LOCKS, as in the next two
	SetLimit                // resource, struct rlimit
	Prlimit                 // pid, resource, new struct rlimit, old struct rlimit
)

// HasPath reports whether the first two arguments are a directory and a path.
func (op Op) HasPath() bool { return op <= ListXattr }

// spelling is one system call.
type spelling struct {
	op Op
	// atCWD is set for a call that lacks the directory, so that its arguments
	// come one place earlier.
	atCWD bool
}

func spellings() map[uint32]spelling {
	all := map[uint32]spelling{
		unix.SYS_OPENAT: {op: Open}, unix.SYS_OPENAT2: {op: OpenHow},
		unix.SYS_NEWFSTATAT: {op: Stat}, unix.SYS_STATX: {op: Statx}, unix.SYS_FSTAT: {op: Fstat},
		unix.SYS_FACCESSAT: {op: Access}, unix.SYS_FACCESSAT2: {op: Access},
		unix.SYS_READLINKAT: {op: Readlink}, unix.SYS_CHDIR: {Chdir, true},
		unix.SYS_GETXATTR: {GetXattr, true}, unix.SYS_LGETXATTR: {GetXattr, true},
		unix.SYS_LISTXATTR: {ListXattr, true}, unix.SYS_LLISTXATTR: {ListXattr, true},
		unix.SYS_DUP: {op: Dup}, unix.SYS_FCNTL: {op: Fcntl}, unix.SYS_IOCTL: {op: Ioctl},
		unix.SYS_SOCKET: {op: Socket}, unix.SYS_SENDTO: {op: SendTo}, unix.SYS_SENDMSG: {op: SendMsg},
		unix.SYS_READ: {op: Read}, unix.SYS_WRITE: {op: Write},
		unix.SYS_GETRLIMIT: {op: GetLimit}, unix.SYS_SETRLIMIT: {op: SetLimit}, unix.SYS_PRLIMIT64: {op: Prlimit},
	}
	maps.Copy(all, legacySpellings())
	return all
}

// decode fills in what a call does, and its arguments.
func (s spelling) decode(c *Call, registers [6]uint64) {
	c.Op = s.op
	args := c.Args[:]
	if s.atCWD {
		cwd := unix.AT_FDCWD
		c.Args[0], args = Arg(cwd), args[1:3] // later registers may hold anything
	}
	for i := range args {
		args[i] = Arg(registers[i])
	}
}

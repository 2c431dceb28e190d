//go:build linux

package seccomp

import "golang.org/x/sys/unix"

// Kind is a kind of served descriptor. Each is a pipe, a socket or a memory file whose
// permission bits are its Kind, so that one fstat tells the preloaded library what it has,
// however the descriptor came to the process.
type Kind uint32

// These are the kinds. Their values are modes that no program is likely to give a file.
const (
	KindUverbs    Kind = 0o1602 // uverbsN
	KindCharDev   Kind = 0o1604 // a character device whose reads and writes are caught
	KindUmad      Kind = 0o1624 // umadN, from whose pipe the library may read single MADs itself
	KindEvents    Kind = 0o1606 // a completion channel, or asynchronous events
	KindNetlink   Kind = 0o1620 // a socket that stands for NETLINK_RDMA
	KindRoute     Kind = 0o1622 // a socket of NETLINK_ROUTE, with Options.ShowIPoIB
	KindAttribute Kind = 0o1626 // a sysfs attribute that is open for writing
)

// AttributeResult is the ioctl by which the library asks how its writes to a KindAttribute have
// ended. It returns an errno or 0. Being of RDMA's type, it is always caught.
const AttributeResult = rdmaIoctlType | 0xf2

// Mark sets a file's permission bits to its kind.
func Mark(fd int, kind Kind) error { return unix.Fchmod(fd, uint32(kind)) }

// KindOf returns the kind that a file's mode stands for. That of an ordinary file equals no constant.
func KindOf(mode uint32) Kind { return Kind(mode &^ unix.S_IFMT) }

//go:build linux

package trap

import (
	"maps"
	"slices"

	"golang.org/x/sys/unix"
)

// Marker lets a call on a path, or a read, pass without being caught. It goes in the sixth
// argument, which no such call has. The preloaded library sets it for ordinary paths.
const Marker = 0x76657262656e6121

// rdmaIoctlType is the type byte of the ioctls of RDMA devices.
const rdmaIoctlType = 0x1b

// program is classic BPF. Each piece falls through unless it decides.
type program []unix.SockFilter

func statement(code uint16, k uint32) program { return program{{Code: code, K: k}} }

// The offsets in struct seccomp_data. Both architectures are little-endian, so
// an argument's low half comes first.
const (
	offsetNr   = 0
	offsetArch = 4
	offsetArgs = 16
)

func load(offset uint32) program { return statement(unix.BPF_LD|unix.BPF_W|unix.BPF_ABS, offset) }
func loadArg(i uint32) program   { return load(offsetArgs + 8*i) }
func pass() program              { return statement(unix.BPF_RET, unix.SECCOMP_RET_ALLOW) }
func catch() program             { return statement(unix.BPF_RET, unix.SECCOMP_RET_USER_NOTIF) }

// when runs body if the loaded value passes a test, and unless if it fails.
func when(test uint16, k uint32, body ...program) program {
	then := slices.Concat(body...)
	return append(program{{Code: unix.BPF_JMP | test, K: k, Jf: uint8(len(then))}}, then...)
}

func unless(test uint16, k uint32, body ...program) program {
	p := when(test, k, body...)
	p[0].Jt, p[0].Jf = p[0].Jf, 0
	return p
}

// catchIn catches a call whose first argument is in one of the reserves, and passes others.
func catchIn(reserves ...Reserve) program {
	p := loadArg(0)
	for _, reserve := range reserves {
		for _, r := range reserve {
			p = append(p, when(unix.BPF_JGE, uint32(r.First), unless(unix.BPF_JGE, uint32(r.End), catch()))...)
		}
	}
	return append(p, pass()...)
}

func (s spelling) rule(n Numbers) program {
	var p program
	switch s.op {
	case Fstat:
		return catchIn(n.Devices, n.Streams)
	case Read:
		return slices.Concat(passMarked(), catchIn(n.Streams))
	case Write:
		return catchIn(n.Streams)
	case Dup:
		return catchIn(n.Devices, n.Streams, n.Sockets)
	case SendTo, SendMsg:
		return catchIn(n.Sockets)
	case Fcntl:
		isNoDup := unless(unix.BPF_JEQ, unix.F_DUPFD, unless(unix.BPF_JEQ, unix.F_DUPFD_CLOEXEC, pass()))
		return slices.Concat(loadArg(1), isNoDup, catchIn(n.Devices, n.Streams, n.Sockets))
	case Socket:
		isRDMA := slices.Concat(loadArg(2), when(unix.BPF_JEQ, unix.NETLINK_RDMA, catch()))
		return slices.Concat(loadArg(0), when(unix.BPF_JEQ, unix.AF_NETLINK, isRDMA), pass())
	case Ioctl:
		typeByte := statement(unix.BPF_ALU|unix.BPF_AND, 0xff00)
		return slices.Concat(loadArg(1), typeByte, when(unix.BPF_JEQ, rdmaIoctlType<<8, catch()), pass())
	case GetLimit, SetLimit:
		p = slices.Concat(loadArg(0), unless(unix.BPF_JEQ, unix.RLIMIT_LOCKS, pass()))
	case Prlimit:
		p = slices.Concat(loadArg(1), unless(unix.BPF_JEQ, unix.RLIMIT_LOCKS, pass()))
	case Open: // no served file can be created
		flags := uint32(2)
		if s.atCWD {
			flags--
		}
		p = slices.Concat(loadArg(flags), when(unix.BPF_JSET, unix.O_EXCL|unix.O_TMPFILE&^unix.O_DIRECTORY, pass()))
	case Stat, Statx: // with AT_EMPTY_PATH, this is how fstat is spelt
		flags := map[Op]uint32{Stat: 3, Statx: 2}[s.op]
		if !s.atCWD {
			p = slices.Concat(loadArg(flags), when(unix.BPF_JSET, unix.AT_EMPTY_PATH, catchIn(n.Devices, n.Streams)))
		}
	default:
	}
	return slices.Concat(p, passMarked(), catch())
}

func passMarked() program {
	highHalf := slices.Concat(load(offsetArgs+8*5+4), when(unix.BPF_JEQ, Marker>>32, pass()))
	return slices.Concat(loadArg(5), when(unix.BPF_JEQ, Marker&0xffffffff, highHalf))
}

func filter(n Numbers) program {
	p := slices.Concat(load(offsetArch), unless(unix.BPF_JEQ, auditArch, pass()), load(offsetNr))
	all := spellings()
	for _, nr := range slices.Sorted(maps.Keys(all)) {
		p = append(p, when(unix.BPF_JEQ, nr, all[nr].rule(n))...)
	}
	return append(p, pass()...)
}

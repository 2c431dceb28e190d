//go:build linux

package trap

import "golang.org/x/sys/unix"

const auditArch = unix.AUDIT_ARCH_X86_64

func legacySpellings() map[uint32]spelling {
	return map[uint32]spelling{
		unix.SYS_OPEN: {Open, true}, unix.SYS_STAT: {Stat, true}, unix.SYS_LSTAT: {Stat, true},
		unix.SYS_ACCESS: {Access, true}, unix.SYS_READLINK: {Readlink, true},
	}
}

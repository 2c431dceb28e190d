//go:build linux

package seccomp

import "golang.org/x/sys/unix"

const auditArch = unix.AUDIT_ARCH_X86_64

// legacySignatures returns the old system calls that newer architectures, such as arm64, lack.
func legacySignatures() map[uint32]signature {
	cwd := constant(unix.AT_FDCWD)
	noFollow := constant(unix.AT_SYMLINK_NOFOLLOW)
	return map[uint32]signature{
		unix.SYS_OPEN:     atCWD(Open, arg(1)),
		unix.SYS_CREAT:    atCWD(Open, constant(unix.O_WRONLY|unix.O_CREAT|unix.O_TRUNC)),
		unix.SYS_STAT:     atCWD(Stat, arg(1)),
		unix.SYS_LSTAT:    atCWD(Stat, arg(1), noFollow),
		unix.SYS_ACCESS:   atCWD(Access, arg(1)),
		unix.SYS_READLINK: atCWD(Readlink, arg(1), arg(2)),

		unix.SYS_CHMOD:     atCWD(Change),
		unix.SYS_CHOWN:     atCWD(Change),
		unix.SYS_LCHOWN:    atCWD(Change, noFollow),
		unix.SYS_UTIME:     atCWD(Change),
		unix.SYS_UTIMES:    atCWD(Change),
		unix.SYS_FUTIMESAT: is(Change, arg(0), arg(1)),
		unix.SYS_UNLINK:    atCWD(Change, noFollow),
		unix.SYS_RMDIR:     atCWD(Change, noFollow),
		unix.SYS_MKDIR:     atCWD(Change, noFollow),
		unix.SYS_MKNOD:     atCWD(Change, noFollow),
		unix.SYS_SYMLINK:   is(Change, cwd, arg(1), noFollow),
		unix.SYS_LINK:      atCWD(Relink, cwd, arg(1)),
		unix.SYS_RENAME:    atCWD(Relink, cwd, arg(1)),

		unix.SYS_DUP2: is(Close, arg(1)),
	}
}

//go:build linux

package kernel

import (
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
)

// stat returns what stat says of a served path.
func (k *Kernel) stat(call *seccomp.Call, t target) (st unix.Stat_t, err error) {
	switch t.kind {
	case machineFile, sharedDirectory:
		flags := call.AtFlags() & unix.AT_SYMLINK_NOFOLLOW
		err = unix.Fstatat(unix.AT_FDCWD, call.Thread.InRoot(t.path), &st, flags)
	case directory:
		return k.statDir(call, t)
	case symbolicLink:
		st = servedStat(unix.S_IFLNK | 0o777)
		st.Ino = inodeOf(t.path)
	case charDevice:
		st = deviceStat(t.device.Number)
	case controlSocket, machineSocket:
		st = servedStat(unix.S_IFSOCK | 0o666)
	case hostFile:
		st = servedStat(unix.S_IFREG | 0o444)
		_ = unix.Stat(t.path, &st) // the machine may have no such file
		st.Size = t.size
	case attribute:
		st = servedStat(unix.S_IFREG | 0o444)
		if t.set != nil {
			st.Mode |= 0o222
		}
		st.Size = t.size
	}
	return st, err
}

// statDir gives a directory the inode of the one that backs it, which is what an fstat sees.
func (k *Kernel) statDir(call *seccomp.Call, t target) (st unix.Stat_t, err error) {
	dir, err := k.realPath(call.Thread, t)
	if err == nil {
		err = unix.Stat(dir, &st)
	}
	st.Mode = unix.S_IFDIR | 0o755
	return st, err
}

// servedStat returns the status of a file that belongs to root, and has just been changed.
func servedStat(mode uint32) unix.Stat_t {
	now := unix.Timespec{Sec: time.Now().Unix()}
	return unix.Stat_t{Ino: 1, Mode: mode, Nlink: 1, Blksize: 4096, Atim: now, Mtim: now, Ctim: now}
}

func deviceStat(number abi.DeviceNumber) unix.Stat_t {
	st := servedStat(unix.S_IFCHR | 0o666)
	st.Rdev = number.Encode()
	st.Ino = st.Rdev // so that no two devices seem to be one file
	return st
}

// answerStat stores a status where a seccomp.Fstat, Stat or Statx wants it.
func answerStat(call *seccomp.Call, st unix.Stat_t) error {
	var err error
	switch call.Op {
	case seccomp.Fstat:
		err = copyOut(call, call.Args[1], st)
	case seccomp.Stat:
		err = copyOut(call, call.Args[2], st)
	default:
		err = copyOut(call, call.Args[4], statxOf(st))
	}
	if err != nil {
		return unix.EFAULT
	}
	return nil
}

// answerStatFS describes the machine's /dev or /sys, whichever a served path is in.
func answerStatFS(call *seccomp.Call, t target) error {
	top, _, _ := strings.Cut(t.path[1:], "/")
	var st unix.Statfs_t
	if err := unix.Statfs("/"+top, &st); err != nil {
		return err
	}
	if copyOut(call, call.Args[2], st) != nil {
		return unix.EFAULT
	}
	return nil
}

func statxOf(st unix.Stat_t) unix.Statx_t {
	timestamp := func(t unix.Timespec) unix.StatxTimestamp {
		return unix.StatxTimestamp{Sec: t.Sec, Nsec: uint32(t.Nsec)}
	}
	return unix.Statx_t{
		Mask:       unix.STATX_BASIC_STATS,
		Blksize:    uint32(st.Blksize),
		Nlink:      uint32(st.Nlink),
		Uid:        st.Uid,
		Gid:        st.Gid,
		Mode:       uint16(st.Mode),
		Ino:        st.Ino,
		Size:       uint64(st.Size),
		Blocks:     uint64(st.Blocks),
		Atime:      timestamp(st.Atim),
		Ctime:      timestamp(st.Ctim),
		Mtime:      timestamp(st.Mtim),
		Rdev_major: unix.Major(st.Rdev),
		Rdev_minor: unix.Minor(st.Rdev),
		Dev_major:  unix.Major(st.Dev),
		Dev_minor:  unix.Minor(st.Dev),
	}
}

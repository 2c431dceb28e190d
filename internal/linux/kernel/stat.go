//go:build linux

package kernel

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
)

// stat returns what stat says of a served path.
func (t target) stat() (st unix.Stat_t, err error) {
	switch {
	case t.dir != "":
		err = unix.Stat(t.dir, &st)
	case t.device != nil:
		st = deviceStat(t.device.Number)
	case t.control:
		st = servedStat(unix.S_IFSOCK | 0o666)
	case t.isHostFile:
		st = servedStat(unix.S_IFREG | 0o444)
		_ = unix.Stat(t.path, &st) // the machine may have no such file
		st.Size = int64(len(t.text))
	default:
		st = servedStat(unix.S_IFREG | 0o444)
		if t.set != nil {
			st.Mode |= 0o222
		}
		st.Size = attributeSize
	}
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

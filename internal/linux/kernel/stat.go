//go:build linux

package kernel

import (
	"encoding/binary"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
)

// copyIn reads a structure of the caller's.
func copyIn[T any](call *seccomp.Call, from seccomp.Arg, into *T) error {
	b := make([]byte, binary.Size(into))
	if call.Thread.Read(b, from.Addr()) != nil {
		return unix.EFAULT
	}
	_, err := binary.Decode(b, binary.NativeEndian, into)
	return err
}

// copyOut writes a structure of the caller's.
func copyOut[T any](call *seccomp.Call, to seccomp.Arg, value T) error {
	b, err := binary.Append(nil, binary.NativeEndian, value)
	if err == nil && call.Thread.Write(b, to.Addr()) != nil {
		return unix.EFAULT
	}
	return err
}

func servedStat(mode uint32) unix.Stat_t {
	now := unix.Timespec{Sec: time.Now().Unix()}
	return unix.Stat_t{Ino: 1, Mode: mode, Nlink: 1, Blksize: 4096, Atim: now, Mtim: now, Ctim: now}
}

func deviceStat(number abi.DeviceNumber) unix.Stat_t {
	st := servedStat(unix.S_IFCHR | 0o666)
	st.Rdev, st.Ino = number.Encode(), number.Encode()
	return st
}

// answerStat answers a trap.Fstat, a trap.Stat or a trap.Statx.
func answerStat(call *seccomp.Call, st unix.Stat_t) error {
	if call.Op == seccomp.Fstat {
		return copyOut(call, call.Args[1], st)
	}
	if call.Op == seccomp.Stat {
		return copyOut(call, call.Args[2], st)
	}
	at := func(t unix.Timespec) unix.StatxTimestamp {
		return unix.StatxTimestamp{Sec: t.Sec, Nsec: uint32(t.Nsec)}
	}
	return copyOut(call, call.Args[4], unix.Statx_t{
		Mask: unix.STATX_BASIC_STATS, Blksize: uint32(st.Blksize), Nlink: uint32(st.Nlink), Uid: st.Uid, Gid: st.Gid,
		Mode: uint16(st.Mode), Ino: st.Ino, Size: uint64(st.Size), Blocks: uint64(st.Blocks),
		Atime: at(st.Atim), Ctime: at(st.Ctim), Mtime: at(st.Mtim),
		Rdev_major: unix.Major(st.Rdev), Rdev_minor: unix.Minor(st.Rdev), Dev_major: unix.Major(st.Dev), Dev_minor: unix.Minor(st.Dev),
	})
}

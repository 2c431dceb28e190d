//go:build linux

package kernel

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
	"github.com/verbena-ib/verbena/internal/linux/seccomp/seccomptest"
)

func TestDevicesGetReservedNumbersAndKeepThemWhenDuplicated(t *testing.T) {
	r := start(t)
	for _, c := range []struct {
		path     string
		kind     seccomp.Kind
		reserved seccomp.RangeList
	}{
		{uverbs0, seccomp.KindUverbs, r.FDRanges.Uverbs},
		{umad0, seccomp.KindUmad, r.FDRanges.CharDevs},
		{"/dev/infiniband/issm0", seccomp.KindCharDev, r.FDRanges.CharDevs},
		{"/dev/infiniband/rdma_cm", seccomp.KindCharDev, r.FDRanges.CharDevs},
	} {
		fd := r.MustOpen(c.path, unix.O_RDWR)
		plain := r.Must(unix.SYS_DUP, fd)
		closing := r.Must(unix.SYS_FCNTL, fd, unix.F_DUPFD_CLOEXEC, 0)
		if r.CloseOnExec(plain) || !r.CloseOnExec(closing) {
			t.Errorf("the duplicates of %s have the wrong flags", c.path)
		}
		want := r.stat(c.path)
		for _, fd := range []int{fd, plain, closing} {
			if kind := kindOf(r.Thread, fd); kind != c.kind || !c.reserved.Has(fd) {
				t.Errorf("%s is at %d, and of kind %#o", c.path, fd, kind)
			}
			st, addr := seccomptest.Share(r.Process, unix.Stat_t{})
			r.Must(unix.SYS_NEWFSTATAT, fd, r.String(""), addr, unix.AT_EMPTY_PATH)
			for _, st := range []*unix.Stat_t{st, r.fstat(fd)} {
				if st.Mode != want.Mode || st.Rdev != want.Rdev {
					t.Errorf("the descriptor of %s has the status %+v", c.path, st)
				}
			}
		}
	}
}

func TestCallsOnADeviceReachIt(t *testing.T) {
	r := start(t)
	library := func(args ...int) []int { return seccomptest.Marked(seccomp.CatchMarker, args...) }
	_, addr := r.Buffer(512)

	fd := r.MustOpen(umad0, unix.O_RDWR|unix.O_NONBLOCK)
	r.Must(unix.SYS_IOCTL, fd, abi.EnablePKey)
	r.MustFail(unix.EAGAIN, unix.SYS_READ, fd, addr, 512)
	r.MustFail(unix.EIO, unix.SYS_WRITE, fd, addr, 320) // there is no agent

	lowest := r.LowestFreeFD()
	fd = r.Must(unix.SYS_OPENAT, library(cwd, r.String(umad0), unix.O_RDWR)...)
	if fd != lowest {
		t.Errorf("the preloaded library got %d, want %d", fd, lowest)
	}
	r.MustFail(unix.EIO, unix.SYS_WRITE, library(fd, addr, 320)...)
}

func TestAnOrdinaryFileAtAReservedNumberIsLeftToLinux(t *testing.T) {
	r := start(t)
	ends, addr := seccomptest.Share(r.Process, [2]int32{})
	r.Must(unix.SYS_SOCKETPAIR, unix.AF_UNIX, unix.SOCK_DGRAM, 0, addr)
	reader := r.Must(unix.SYS_DUP3, int(ends[0]), r.FDRanges.CharDevs[0].First, 0)
	writer := r.Must(unix.SYS_DUP3, int(ends[1]), r.FDRanges.Sockets[0].First, 0)

	r.Must(unix.SYS_SENDTO, writer, r.String("hello"), 5)
	if got := r.Read(reader); got != "hello" {
		t.Errorf("read %q", got)
	}
	if mode := r.fstat(reader).Mode; mode&unix.S_IFMT != unix.S_IFSOCK {
		t.Errorf("its mode is %#o", mode)
	}
	if want, got := r.LowestFreeFD(), r.Must(unix.SYS_DUP, reader); got != want {
		t.Errorf("its duplicate is %d, want %d", got, want)
	}
	r.Must(unix.SYS_CLOSE_RANGE, reader, seccomp.PrivateEnd, 0)
	r.MustFail(unix.EBADF, unix.SYS_READ, reader, addr, 1)
}

func TestRunningOutOfDescriptorsHasACause(t *testing.T) {
	r := start(t)
	open := uint64(r.LowestFreeFD())
	_, limit := seccomptest.Share(r.Process, unix.Rlimit{Cur: open, Max: open})
	r.Must(unix.SYS_PRLIMIT64, 0, unix.RLIMIT_NOFILE, limit, 0)

	r.MustFail(unix.EMFILE, unix.SYS_OPENAT, cwd, r.String(portState), unix.O_RDONLY)
	r.fabric.WantCause("could not open " + portState)
	r.MustFail(unix.EMFILE, unix.SYS_OPENAT, cwd, r.String(uverbs0), unix.O_RDWR)
	r.fabric.WantCause("could not open a/x")
	r.MustFail(unix.EMFILE, unix.SYS_SOCKET, unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_RDMA)
	r.fabric.WantCause("finds no device")
}

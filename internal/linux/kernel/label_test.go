//go:build linux

package kernel

import (
	"errors"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/seccomp"
	"github.com/verbena-ib/verbena/internal/linux/seccomp/seccomptest"
)

// moveTo does in the process what LabelHost does.
func (r rig) moveTo(host int) {
	r.t.Helper()
	to := r.Must(unix.SYS_PRLIMIT64, requestPID, unix.RLIMIT_LOCKS, int(askForLabel), host)
	r.setRealLimit(uint64(to))
}

func (r rig) setRealLimit(soft uint64) {
	r.t.Helper()
	limit, addr := seccomptest.Share(r.Process, unix.Rlimit{})
	r.Must(unix.SYS_PRLIMIT64, seccomptest.Marked(seccomp.PassMarker, 0, unix.RLIMIT_LOCKS, 0, addr)...)
	limit.Cur = soft
	r.Must(unix.SYS_PRLIMIT64, seccomptest.Marked(seccomp.PassMarker, 0, unix.RLIMIT_LOCKS, addr, 0)...)
}

func (r rig) setLimit(pid int, limit unix.Rlimit) error {
	_, addr := seccomptest.Share(r.Process, limit)
	_, err := r.Call(unix.SYS_PRLIMIT64, pid, unix.RLIMIT_LOCKS, addr, 0)
	return err
}

func (r rig) wantLimit(want unix.Rlimit) {
	r.t.Helper()
	got, addr := seccomptest.Share(r.Process, unix.Rlimit{})
	r.Must(unix.SYS_GETRLIMIT, unix.RLIMIT_LOCKS, addr)
	if *got != want {
		r.t.Errorf("the limit on locks reads as %v, want %v", *got, want)
	}
}

func TestEachProcessSeesItsOwnHost(t *testing.T) {
	first := start(t)
	second := first.anotherProcess()
	second.moveTo(1)
	first.wantListing(adapters, "x")
	second.wantListing(adapters, "y", "z")
	second.wantFile("/sys/class/infiniband_mad/umad0/ibdev", "y\n")
	for _, host := range []int{-1, 2} {
		first.MustFail(unix.ENXIO, unix.SYS_PRLIMIT64, requestPID, unix.RLIMIT_LOCKS, int(askForLabel), host)
	}
}

func TestAProgramSetsItsLimitWithoutLosingItsHost(t *testing.T) {
	r := start(t)
	other := r.anotherProcess()
	check := func(want, got error) {
		t.Helper()
		if !errors.Is(got, want) {
			t.Errorf("setting the limit gave %v, want %v", got, want)
		}
	}
	check(nil, r.setLimit(0, unix.Rlimit{Cur: 5, Max: 10}))
	r.moveTo(1)
	r.wantLimit(unix.Rlimit{Cur: 5, Max: 10})

	check(nil, other.setLimit(r.PID, unix.Rlimit{Cur: 6, Max: 9}))
	check(unix.EINVAL, r.setLimit(0, unix.Rlimit{Cur: 8, Max: 7}))
	r.MustFail(unix.EFAULT, unix.SYS_SETRLIMIT, unix.RLIMIT_LOCKS, 1)
	r.MustFail(unix.EFAULT, unix.SYS_GETRLIMIT, unix.RLIMIT_LOCKS, 1)
	r.wantLimit(unix.Rlimit{Cur: 6, Max: 9})

	// Without CAP_SYS_RESOURCE, a hard limit can only be lowered.
	_, header := seccomptest.Share(r.Process, unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3})
	_, none := seccomptest.Share(r.Process, [2]unix.CapUserData{})
	r.Must(unix.SYS_CAPSET, header, none)
	check(unix.EPERM, r.setLimit(0, unix.Rlimit{Cur: 6, Max: 10}))

	r.wantListing(adapters, "y", "z")
	other.wantListing(adapters, "x")
	if r.Thread.LocksLimit() == other.Thread.LocksLimit() {
		t.Error("the host is not in the label")
	}
}

func TestAnOverwrittenLabel(t *testing.T) {
	moved := start(t)
	moved.moveTo(1)
	moved.setRealLimit(7)
	moved.wantListing(adapters, "y", "z")
	moved.fabric.WantQuiet()

	lost := moved.anotherProcess()
	lost.setRealLimit(7)
	lost.wantListing(adapters, "x")
	lost.fabric.WantCause("is taken to be on a")
}

func TestLabelsRunOutUnderALowHardLimit(t *testing.T) {
	l := labels{first: 1, known: map[labelValue]label{}}
	for _, host := range []int{0, 1, 0} {
		got, ok := l.labelFor(labelValue{host: host})
		if value, _ := l.valueOf(got); !ok || got > l.first || value.host != host {
			t.Errorf("host %d got the label %d, %v, which stands for %+v", host, got, ok, value)
		}
	}
	if got, ok := l.labelFor(labelValue{host: 2}); ok {
		t.Errorf("a third host got the label %d", got)
	}
	if value, ok := l.valueOf(2); ok {
		t.Errorf("a number above the first label stands for %+v", value)
	}
}

//go:build linux

package privilege

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/rawpoll"
)

// withOnly runs f on a thread that has given up all its effective capabilities outside a mask.
func withOnly(t *testing.T, mask uint32, f func(thread procmem.Thread, effective uint32)) {
	t.Helper()
	err := rawpoll.OnOwnThread(func() error {
		header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
		var sets [2]unix.CapUserData
		if err := unix.Capget(&header, &sets[0]); err != nil {
			return err
		}
		sets[0].Effective &= mask
		if err := unix.Capset(&header, &sets[0]); err != nil {
			return err
		}
		f(procmem.Thread(unix.Gettid()), sets[0].Effective)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestEachThreadIsJudgedByItself(t *testing.T) {
	withOnly(t, 1<<unix.CAP_NET_RAW, func(thread procmem.Thread, effective uint32) {
		if got := NetRaw().HeldBy(thread); got != (effective != 0) {
			t.Errorf("with the set %#x, having CAP_NET_RAW is %v", effective, got)
		}
		err := NetBindService().Require(thread, "bind", unix.EACCES, "port 1")
		if !errors.Is(err, unix.EACCES) || !strings.Contains(err.Error(), "port 1 needs CAP_NET_BIND_SERVICE") {
			t.Errorf("the refusal is %v", err)
		}
	})
}

func TestTheRootOfAnotherUserNamespaceHasNoPrivilege(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), "sleep", "60")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
	}
	if err := cmd.Start(); err != nil {
		t.Skip(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() }) // the context has killed it
	if NetAdmin().HeldBy(procmem.Thread(cmd.Process.Pid)) {
		t.Error("it has CAP_NET_ADMIN")
	}
}

func TestControlledQKeysAreOpenedHostByHost(t *testing.T) {
	open, closed := device.NewHost("open"), device.NewHost("closed")
	var keys QKeys
	keys.SetOpen(open, true)
	withOnly(t, 0, func(thread procmem.Thread, _ uint32) {
		for _, c := range []struct {
			host *device.Host
			key  ib.QKey
			want error
		}{
			{closed, 0x7fffffff, nil},
			{closed, 0x80000000, unix.EPERM},
			{open, 0x80000000, nil},
		} {
			if err := keys.Check(thread, c.host, "modify QP", c.key); !errors.Is(err, c.want) {
				t.Errorf("%v on %s gave %v, want %v", c.key, c.host.Name, err, c.want)
			}
		}
	})
}

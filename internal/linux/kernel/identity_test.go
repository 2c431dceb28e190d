//go:build linux

package kernel

import (
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/seccomp/seccomptest"
	"github.com/verbena-ib/verbena/internal/testing/fabrictest"
)

func (r rig) nodename() string {
	name, addr := seccomptest.Share(r.Process, unix.Utsname{})
	r.Must(unix.SYS_UNAME, addr)
	if system := unix.ByteSliceToString(name.Sysname[:]); system != "Linux" {
		r.t.Errorf("the system is %q", system)
	}
	return unix.ByteSliceToString(name.Nodename[:])
}

func TestAHostHasItsOwnName(t *testing.T) {
	r := start(t)
	if got := r.nodename(); got != "a" {
		t.Errorf("uname gives %q", got)
	}
	r.wantFile(hostnameFile, "a\n")
	r.wantFile("/proc/sys/kernel/../kernel/hostname", "a\n")
	r.MustFail(unix.EFAULT, unix.SYS_UNAME, 0)
	if size := r.stat(hostnameFile).Size; size != 2 {
		t.Errorf("the file has the size %d", size)
	}
}

func TestAHostCannotRenameTheMachine(t *testing.T) {
	r := start(t)
	name := fabrictest.Must(os.Hostname())
	r.MustFail(unix.EPERM, unix.SYS_SETHOSTNAME, r.String(name), len(name))
	r.fabric.WantCause("could not rename its host")
	r.MustFail(unix.EACCES, unix.SYS_OPENAT, cwd, r.String(nodenameFile), unix.O_WRONLY)
	r.fabric.WantCause("could not write " + nodenameFile)
}

func TestHostsCanKeepTheMachinesIdentityAndStillBeFound(t *testing.T) {
	r := start(t)
	bootID := string(fabrictest.Must(os.ReadFile(bootIDFile)))
	if own := r.Read(r.MustOpen(bootIDFile, unix.O_RDONLY)); own == bootID || len(own) != len(bootID) {
		t.Errorf("the host has the boot id %q, and the machine %q", own, bootID)
	}
	r.betweenCalls(func() { r.kernel.KeepHostname = true })
	r.wantFile(bootIDFile, bootID)
	if got := r.nodename(); got != fabrictest.Must(os.Hostname()) {
		t.Errorf("uname gives %q", got)
	}
	if hosts := r.Read(r.MustOpen(hostsFile, unix.O_RDONLY)); !strings.Contains(hosts, "\n127.1.2.2\tb-ib1 ") {
		t.Errorf("the hosts are:\n%s", hosts)
	}
}

func TestAPathWithinAContainersRootIsTheContainers(t *testing.T) {
	r := start(t)
	root := r.MustOpen(t.TempDir(), unix.O_DIRECTORY)
	_, how := seccomptest.Share(r.Process, unix.OpenHow{Resolve: unix.RESOLVE_IN_ROOT})
	for _, name := range []string{hostsFile, uverbs0} {
		r.MustFail(unix.ENOENT, unix.SYS_OPENAT2, root, r.String(name), how, unix.SizeofOpenHow)
	}
}

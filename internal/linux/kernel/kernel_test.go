//go:build linux

package kernel

import (
	"encoding/json"
	"io"
	"os"
	"slices"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/seccomp"
	"github.com/verbena-ib/verbena/internal/linux/seccomp/seccomptest"
	"github.com/verbena-ib/verbena/internal/testing/fabrictest"
)

func TestMain(m *testing.M) { seccomptest.Main(m) }

const twoHosts = `
hosts:
  - {name: a, adapters: [{name: x}]}
  - {name: b, adapters: [{name: y}, {name: z}]}
switches: [{name: s, ports: 4}]
cables: [[a/x, s/1], [b/y, s/2], [b/z, s/3]]`

const (
	adapters  = "/sys/class/infiniband"
	portState = adapters + "/x/ports/1/state"
	umad0     = "/dev/infiniband/umad0"
	uverbs0   = "/dev/infiniband/uverbs0"
)

// rig is a Kernel, and a process on its first host that has no preloaded library.
type rig struct {
	*seccomptest.Process
	t        *testing.T
	fabric   *fabrictest.Fabric
	kernel   *Kernel
	handling *sync.Mutex // each process has a listener of its own, and Handle takes one call at a time
}

func start(t *testing.T) rig {
	r := rig{t: t, fabric: fabrictest.FromYAML(t, twoHosts), handling: new(sync.Mutex)}
	r.kernel = New(Config{
		Cluster: r.fabric.Cluster,
		Dir:     t.TempDir(),
		Control: func(conn *os.File) {
			_, _ = io.WriteString(conn, "hello")
			_ = conn.Close()
		},
		Warn: func(message string) { t.Error(message) },
	})
	t.Cleanup(func() {
		if err := r.kernel.Close(); err != nil {
			t.Error(err)
		}
	})
	return r.anotherProcess()
}

func (r rig) anotherProcess() rig {
	other := r
	other.Process = seccomptest.Start(r.t, func(call *seccomp.Call) {
		r.betweenCalls(func() { r.kernel.Handle(call) })
	})
	return other
}

func (r rig) betweenCalls(f func()) {
	r.handling.Lock()
	defer r.handling.Unlock()
	f()
}

func (r rig) wantFile(path, want string) {
	r.t.Helper()
	fd := r.MustOpen(path, unix.O_RDONLY)
	defer r.Must(unix.SYS_CLOSE, fd)
	if got := r.Read(fd); got != want {
		r.t.Errorf("%s has %q, want %q", path, got, want)
	}
}

func (r rig) wantListing(path string, want ...string) {
	r.t.Helper()
	fd := r.MustOpen(path, unix.O_RDONLY|unix.O_DIRECTORY)
	defer r.Must(unix.SYS_CLOSE, fd)
	b, addr := r.Buffer(4096)
	n := r.Must(unix.SYS_GETDENTS64, fd, addr, len(b))
	_, _, names := unix.ParseDirent(b[:n], -1, nil)
	slices.Sort(names)
	if !slices.Equal(names, want) {
		r.t.Errorf("%s lists %q, want %q", path, names, want)
	}
}

func (r rig) stat(path string) *unix.Stat_t {
	r.t.Helper()
	st, addr := seccomptest.Share(r.Process, unix.Stat_t{})
	r.Must(unix.SYS_NEWFSTATAT, unix.AT_FDCWD, r.String(path), addr, 0)
	return st
}

func (r rig) fstat(fd int) *unix.Stat_t {
	r.t.Helper()
	st, addr := seccomptest.Share(r.Process, unix.Stat_t{})
	r.Must(unix.SYS_FSTAT, fd, addr)
	return st
}

func (r rig) cutFirstLink() {
	port := r.fabric.Port("a/x")
	r.fabric.Change(func() { port.SetCut(true) })
}

func TestOpeningTheControlPathConnectsToTheFabric(t *testing.T) {
	r := start(t)
	r.wantFile(ControlPath, "hello")
	if mode := r.stat(ControlPath).Mode; mode&unix.S_IFMT != unix.S_IFSOCK {
		t.Errorf("its mode is %#o", mode)
	}
	r.wantListing("/dev/infiniband", "issm0", "rdma_cm", "umad0", "uverbs0")
}

func TestATrialFabricStandsInForTheChildrenOfItsOwner(t *testing.T) {
	r := start(t)
	r.MustFail(unix.ESRCH, unix.SYS_PRLIMIT64, requestPID, unix.RLIMIT_LOCKS, int(endTrial), 0)
	r.Must(unix.SYS_PRLIMIT64, requestPID, unix.RLIMIT_LOCKS, int(beginTrial), 0)
	r.MustFail(unix.EBUSY, unix.SYS_PRLIMIT64, requestPID, unix.RLIMIT_LOCKS, int(beginTrial), 0)
	r.wantListing(adapters, "x") // the owner itself stays where it is
	b, addr := r.Buffer(maxReport)
	n := r.Must(unix.SYS_PRLIMIT64, requestPID, unix.RLIMIT_LOCKS, int(endTrial), addr)
	if err := json.Unmarshal(b[:n], new(TrialReport)); err != nil {
		t.Errorf("the report %q: %v", b[:n], err)
	}

	// The test's own process is the parent of the rig's, and so can own a trial for it.
	r.betweenCalls(func() {
		if err := r.kernel.beginTrial(os.Getpid()); err != nil {
			t.Fatal(err)
		}
	})
	r.wantListing(adapters, "hca0", "hca1")
	r.MustFail(unix.EACCES, unix.SYS_OPENAT, unix.AT_FDCWD, r.String(adapters+"/hca0/node_guid"), unix.O_WRONLY)
	r.betweenCalls(func() {
		if causes := r.kernel.trialOf(os.Getpid()).report().Causes; len(causes) != 1 {
			t.Errorf("the trial has the causes %q", causes)
		}
		r.kernel.endTrials()
	})
	r.wantListing(adapters, "x")
	r.fabric.WantQuiet()
}

//go:build linux

package procmem

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/ib"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startSleeper starts a process with one thread. Calling end waits until it has gone.
func startSleeper(t *testing.T) (sleeper Thread, end func()) {
	cmd := exec.CommandContext(t.Context(), "sleep", "1000")
	check(t, cmd.Start())
	end = func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	t.Cleanup(end)
	return Thread(cmd.Process.Pid), end
}

func TestLimitsByPrlimitAndByProc(t *testing.T) {
	sleeper, end := startSleeper(t)
	files := unix.Rlimit{Cur: 30, Max: 40}
	check(t, unix.Prlimit(int(sleeper), unix.RLIMIT_NOFILE, &files, nil))
	check(t, unix.Prlimit(int(sleeper), unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: 7, Max: 8}, nil))
	if got := sleeper.FileLimit(); got != files || sleeper.LocksLimit() != 7 {
		t.Errorf("its limits are %v and %d", got, sleeper.LocksLimit())
	}
	const refusedByPrlimit = -1
	if got := sleeper.limit(refusedByPrlimit, "Max open files"); got != files {
		t.Errorf("by /proc its limit is %v", got)
	}

	var during unix.Rlimit
	sleeper.WithFileLimitAbove(35, func() { during = sleeper.FileLimit() })
	if after := sleeper.FileLimit(); during.Cur != 36 || after != files {
		t.Errorf("the limit went to %v, and then to %v", during, after)
	}
	sleeper.WithFileLimitAbove(40, func() { t.Error("the hard limit was passed") })

	end()
	if sleeper.FileLimit().Max != 0 || sleeper.LocksLimit() != 0 {
		t.Error("a process that has gone has limits")
	}
}

func TestAStringMayEndJustBeforeAnUnreadablePage(t *testing.T) {
	self := Thread(os.Getpid())
	size := 2 * os.Getpagesize()
	b, err := unix.Mmap(-1, 0, 2*size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	check(t, err)
	check(t, unix.Mprotect(b[size:], unix.PROT_NONE))
	copy(b, strings.Repeat("x", size-1))
	start := ib.Addr(uintptr(unsafe.Pointer(&b[0])))
	end := start + ib.Addr(size)

	if s, err := self.ReadString(end - 301); s != strings.Repeat("x", 300) {
		t.Errorf("read %q, %v", s, err)
	}
	if _, err := self.ReadString(start); !errors.Is(err, unix.ENAMETOOLONG) {
		t.Errorf("a long string gave %v", err)
	}
	b[size-1] = 'x'
	if _, err := self.ReadString(end - 301); !errors.Is(err, unix.EFAULT) {
		t.Errorf("a string without an end gave %v", err)
	}
}

func TestTheCacheOfDescriptorsIsNeverStale(t *testing.T) {
	var cache FDCache
	defer cache.Close()
	self := Thread(os.Getpid())
	for range len(cache.recent) + 1 {
		sleeper, end := startSleeper(t)
		want, err := sleeper.File(0)
		check(t, err)
		first := cache.File(sleeper, 0)
		if again := cache.File(sleeper, 0); first != want || again != want {
			t.Error("the sleeper's input is not found")
		}
		end()
		if got := cache.File(sleeper, 0); got != (FileID{}) {
			t.Errorf("a process that has gone has the file %v", got)
		}

		file, err := os.CreateTemp(t.TempDir(), "")
		check(t, err)
		want, err = IDOf(int(file.Fd()))
		check(t, err)
		if got := cache.File(self, int(file.Fd())); got != want {
			t.Errorf("a new file is %v, want %v", got, want)
		}
		check(t, file.Close())
	}
}

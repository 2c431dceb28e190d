//go:build linux

package launch

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/procmem"
)

// gracePeriod is how long a process that is left behind has to end by itself.
const gracePeriod = time.Second

// endDescendants ends every process below this one. It signals only children,
// whose ids cannot be reused before it has reaped them; their own children
// become ours as they go.
func endDescendants() {
	asked := map[int]bool{}
	for start := time.Now(); reapEnded(); time.Sleep(2 * time.Millisecond) {
		reachable := false
		for _, pid := range children() {
			var err error
			if time.Since(start) > gracePeriod {
				err = unix.Kill(pid, unix.SIGKILL)
			} else if !asked[pid] {
				asked[pid] = true
				err = errors.Join(unix.Kill(pid, unix.SIGTERM), unix.Kill(pid, unix.SIGCONT))
			}
			reachable = reachable || err == nil
		}
		if !reachable && time.Since(start) > 2*gracePeriod {
			return
		}
	}
}

// reapEnded reaps the children that have ended, and reports whether any is left.
func reapEnded() bool {
	for {
		pid, err := unix.Wait4(-1, nil, unix.WNOHANG|unix.WALL, nil)
		if pid <= 0 {
			return !errors.Is(err, unix.ECHILD)
		}
	}
}

func children() (pids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && procmem.Thread(pid).Status(pid).Parent == os.Getpid() {
			pids = append(pids, pid)
		}
	}
	return pids
}

func becomeSubreaper() error {
	// Orphans come to us, which lets us find them, and under Yama reach them.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("become a subreaper: %w", err)
	}
	return nil
}

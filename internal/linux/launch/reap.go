//go:build linux

package launch

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/procmem"
)

// gracePeriod is how long a process that is left behind has between SIGTERM and SIGKILL.
const gracePeriod = time.Second

// noProcess is an id that no process has.
const noProcess = 0

// endDescendants ends every process below this one, but for one that is spared. It signals only its own
// children, whose ids cannot be reused before it has reaped them. As those end, their children become ours.
//
// It gives up on children that it has no permission to signal.
func endDescendants(spared int) {
	const pollInterval = 2 * time.Millisecond
	start := time.Now()
	terminated := map[int]bool{}
	for reapEnded() {
		left := children()
		if slices.Equal(left, []int{spared}) {
			return
		}
		canSignal := false
		for _, pid := range slices.DeleteFunc(left, func(pid int) bool { return pid == spared }) {
			var err error
			if time.Since(start) > gracePeriod {
				err = unix.Kill(pid, unix.SIGKILL)
			} else if !terminated[pid] {
				terminated[pid] = true
				// A process that is stopped acts on SIGTERM only once it continues.
				err = errors.Join(unix.Kill(pid, unix.SIGTERM), unix.Kill(pid, unix.SIGCONT))
			}
			canSignal = canSignal || err == nil
		}
		if !canSignal && time.Since(start) > 2*gracePeriod {
			return
		}
		time.Sleep(pollInterval)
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

// children returns the ids of this process's children.
func children() (pids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err == nil && procmem.Thread(pid).Status(pid).Parent == os.Getpid() {
			pids = append(pids, pid)
		}
	}
	return pids
}

// becomeSubreaper makes this process the parent of its orphaned descendants. It can then find them,
// and Yama still lets it reach their memory.
func becomeSubreaper() error {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("become a subreaper: %w", err)
	}
	return nil
}

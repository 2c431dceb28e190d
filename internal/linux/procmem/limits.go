//go:build linux

package procmem

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// limit returns one of the thread's resource limits, which is 0 if the thread has gone. Linux
// refuses prlimit on a thread that has changed users, and then the limit comes from its row of
// /proc/PID/limits, where "unlimited" reads as 0.
func (t Thread) limit(resource int, row string) (limit unix.Rlimit) {
	if unix.Prlimit(int(t), resource, nil, &limit) != nil {
		limits, _ := os.ReadFile(t.path("limits"))
		_, values, _ := strings.Cut(string(limits), row)
		_, _ = fmt.Sscan(values, &limit.Cur, &limit.Max)
	}
	return limit
}

// FileLimit returns the thread's RLIMIT_NOFILE, which is never unlimited, or 0 if it has gone.
func (t Thread) FileLimit() unix.Rlimit { return t.limit(unix.RLIMIT_NOFILE, "Max open files") }

// LocksLimit returns the thread's soft RLIMIT_LOCKS, or 0 if it has gone.
func (t Thread) LocksLimit() uint64 { return t.limit(unix.RLIMIT_LOCKS, "Max file locks").Cur }

// WithFileLimitAbove runs f while the thread's soft limit on open files allows a descriptor number.
// If the limit cannot be raised, it does not run f.
func (t Thread) WithFileLimitAbove(number int, f func()) {
	raised := t.FileLimit()
	raised.Cur = uint64(number) + 1
	var before, during unix.Rlimit
	if unix.Prlimit(int(t), unix.RLIMIT_NOFILE, &raised, &before) != nil {
		return
	}
	f()
	err := unix.Prlimit(int(t), unix.RLIMIT_NOFILE, &before, &during)
	if err == nil && during != raised { // another thread has set it meanwhile
		_ = unix.Prlimit(int(t), unix.RLIMIT_NOFILE, &during, nil)
	}
}

// MayRaiseLimits reports whether the thread has CAP_SYS_RESOURCE.
func (t Thread) MayRaiseLimits() bool {
	effective, _ := strconv.ParseUint(strings.Join(t.statusRow("CapEff"), ""), 16, 64)
	return effective&(1<<unix.CAP_SYS_RESOURCE) != 0
}

// MayPrlimit reports whether Linux lets the thread call prlimit on another: whether
// the other's real, effective and saved ids are all the thread's real ones.
func (t Thread) MayPrlimit(other Thread) bool {
	const compared = 3 // the real, effective and saved id, which start the row
	sameIDs := func(row string) bool {
		own := t.statusRow(row)
		theirs := other.statusRow(row)
		if len(own) == 0 || len(theirs) < compared {
			return false
		}
		return slices.Equal(theirs[:compared], slices.Repeat(own[:1], compared))
	}
	return t == other || sameIDs("Uid") && sameIDs("Gid") || t.MayRaiseLimits()
}

//go:build linux

package procmem

import (
	"cmp"
	"os"
	"slices"
	"strconv"
)

// Descendant is a process below this one.
type Descendant struct {
	Process Thread
	Start   uint64 // see Thread.StartTime; with the id, it tells the process from all others
}

// Descendants returns the processes below this one, each before its children. This process must be a
// subreaper, or else orphans are missed.
func Descendants() (all []Descendant) {
	depths := map[Descendant]int{}
	entries, _ := os.ReadDir("/proc") // without it, none is known
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		d := Descendant{Process: Thread(pid), Start: Thread(pid).StartTime()}
		if depth := d.Process.depth(); depth > 0 {
			depths[d] = depth
			all = append(all, d)
		}
	}
	slices.SortFunc(all, func(a, b Descendant) int { return cmp.Compare(depths[a], depths[b]) })
	return all
}

// depth returns by how many generations a process is below this one, or 0 if it is not.
func (t Thread) depth() int {
	const tries = 8
	for range tries {
		depth, pid := 0, int(t)
		for pid != os.Getpid() {
			status := Thread(pid).Status(pid)
			if status.State == 'X' {
				break
			}
			if status.Parent == 0 {
				return 0
			}
			pid = status.Parent
			depth++
		}
		if pid == os.Getpid() || pid == int(t) {
			return depth
		}
		// An ancestor has just gone, and its children have a new parent.
	}
	return 0
}

// Kill sends the process SIGKILL, unless it has gone. It never reaches a later process of the same id.
func (d Descendant) Kill() error {
	process, _ := os.FindProcess(int(d.Process)) // this holds a pidfd, and never fails on Linux
	defer process.Release()                      //nolint:errcheck // it only closes that
	if d.Process.StartTime() != d.Start {
		return os.ErrProcessDone
	}
	return process.Kill()
}

//go:build linux

package kernel

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
)

// trialFabric is a second fabric, of one host with two adapters, which the children of one
// process get in place of the first. `verbena doctor` runs its probe there.
// It shares the filter, the engine's process and the data path with
// the first, and so what can keep programs from working, but none of its traffic or faults.
type trialFabric struct {
	owner  int // the id of that process
	kernel *Kernel
	// closed is nil while the trial runs. Closing takes Linux tens of milliseconds, which other
	// programs must not wait for, so it has a goroutine that then closes this.
	closed chan struct{}
}

// TrialReport is what a trial fabric has seen.
type TrialReport struct {
	DirectMessages uint64   // how many took the direct path
	Causes         []string // the last few
}

// maxReport is the room for a TrialReport in JSON.
const maxReport = 16 << 10

// WithTrialFabric calls run, and gives a fabric of their own to the children that this process has meanwhile.
// It must be called inside a fabric.
func WithTrialFabric(run func()) (report TrialReport, err error) {
	if _, err := ask(beginTrial, 0); err != nil {
		return report, fmt.Errorf("start a trial fabric: %w", err)
	}
	run()
	text := make([]byte, maxReport)
	var pinner runtime.Pinner
	pinner.Pin(&text[0])
	defer pinner.Unpin()
	length, err := ask(endTrial, uintptr(unsafe.Pointer(&text[0])))
	if err != nil {
		return report, fmt.Errorf("end the trial fabric: %w", err)
	}
	return report, json.Unmarshal(text[:length], &report)
}

func (k *Kernel) beginTrial(owner int) error {
	if k.trialOf(owner) != nil {
		return unix.EBUSY
	}
	description, err := topology.FatTree(1, 2)
	if err != nil {
		return err
	}
	c, err := cluster.Start(context.Background(), description, cluster.Options{})
	if err != nil {
		return err
	}
	second := newUnlabelled(Config{
		Cluster: c,
		Dir:     k.Dir,
		Direct:  k.Direct,
		Control: func(conn *os.File) { _ = conn.Close() },
		Warn:    func(string) {}, // the owner reports what is wrong
	})
	k.trials = append(k.trials, &trialFabric{owner: owner, kernel: second})
	return nil
}

// trialOf returns the trial that a process has begun and not ended, or nil.
func (k *Kernel) trialOf(owner int) *trialFabric {
	i := slices.IndexFunc(k.trials, func(t *trialFabric) bool { return t.owner == owner && t.closed == nil })
	if i < 0 {
		return nil
	}
	return k.trials[i]
}

// servedByTrial hands a call to the trial that its process is in, if it is in one.
func (k *Kernel) servedByTrial(call *seccomp.Call) bool {
	if len(k.trials) == 0 {
		return false
	}
	t := k.trialOf(call.Thread.Status(int(call.Thread)).Parent)
	if t != nil {
		t.kernel.Handle(call)
		return true
	}
	k.endOrphanedTrials()
	return false
}

// endOrphanedTrials ends those whose owners have died, and forgets those that are closed.
func (k *Kernel) endOrphanedTrials() {
	for _, t := range k.trials {
		if t.closed == nil && procmem.Thread(t.owner).Status(t.owner).Dead() {
			t.close(func() {})
		}
	}
	k.trials = slices.DeleteFunc(k.trials, (*trialFabric).isClosed)
}

// endTrial gives the owner its report, and answers once the trial is closed.
func (k *Kernel) endTrial(call *seccomp.Call, owner int) {
	t := k.trialOf(owner)
	if t == nil {
		call.Return(0, unix.ESRCH)
		return
	}
	text, err := json.Marshal(t.report())
	if len(text) > maxReport {
		err = unix.EMSGSIZE
	}
	if err == nil {
		err = call.Thread.Write(text, call.Args[3].Addr())
	}
	t.close(func() { call.Return(len(text), err) })
}

// endTrials ends those whose owners have not, and waits until all are closed.
func (k *Kernel) endTrials() {
	for _, t := range k.trials {
		if t.closed == nil {
			t.close(func() {})
		}
		<-t.closed
	}
	k.trials = nil
}

func (t *trialFabric) report() (r TrialReport) {
	const last = 3
	net := t.kernel.Cluster.Net
	net.Do(func() {
		t.kernel.CloseWatcher.Reap()
		r.DirectMessages = t.kernel.Uverbs.Direct.Carried()
		entries := net.Causes.Entries()
		for _, e := range entries[max(0, len(entries)-last):] {
			r.Causes = append(r.Causes, e.Text)
		}
	})
	return r
}

// close starts to free all that the trial has, and calls done at the end.
func (t *trialFabric) close(done func()) {
	t.closed = make(chan struct{})
	go func() {
		defer close(t.closed)
		_ = t.kernel.Close() // at worst, empty directories stay
		t.kernel.Cluster.Close()
		done()
	}()
}

func (t *trialFabric) isClosed() bool {
	select {
	case <-t.closed:
		return true
	default:
		return false
	}
}

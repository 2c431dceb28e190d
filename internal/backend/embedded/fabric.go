// Package embedded is the Go library's back end for a fabric in this process. It calls the
// packages under core directly, as a Linux kernel module calls the RDMA core, so there are no
// descriptors and no system calls. Start reading at [Fabric] and [Host].
//
// One lock, the fabric's Loop, covers everything. It is also the lock of every device and queue.
package embedded

import (
	"fmt"
	"slices"

	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/sanitizer"
)

// Fabric is a running cluster, with a record of what the program has open on it.
type Fabric struct {
	*cluster.Cluster

	// These need the Loop.
	open            map[handle]struct{}
	adaptersChanged chan struct{} // closed and replaced when an adapter is added or removed
	closed          bool
	locked          map[*device.Host]*device.LockedMemory // each host counts as a process
	program         *hca.Program                          // nil unless the fabric is sanitized
	emptyPolls      int                                   // in a row, of any CQ
}

// handle is something that a program must close: a device, a CM id or a MAD agent.
type handle interface {
	// String describes the handle in the list of leaks. It needs the Loop.
	String() string
	// Close takes the Loop itself.
	Close()
}

// New returns a Fabric for a cluster that has been started.
func New(c *cluster.Cluster) *Fabric {
	f := &Fabric{
		Cluster: c, open: map[handle]struct{}{}, adaptersChanged: make(chan struct{}),
		locked: map[*device.Host]*device.LockedMemory{},
	}
	c.Net.Do(func() {
		c.OnPlug = f.wakeWatchers
		f.program = c.Sanitizer.NewProgram(sanitizer.Callers)
	})
	return f
}

// adopt holds a new context to the fabric's checks.
func (f *Fabric) adopt(ctx *device.Context) {
	host := ctx.Device.Host
	if f.locked[host] == nil {
		f.locked[host] = device.NewLockedMemory(f.Memlock)
	}
	ctx.Locked = f.locked[host]
	ctx.Program = f.program
}

// notePoll tells the sanitizer when the program waits. One empty poll may be a mere look between two jobs.
// A program that goes on polling gets all of its requests without a timer, since that would never fire
// for it in simulated time.
func (f *Fabric) notePoll(found int) {
	f.emptyPolls++
	if found > 0 {
		f.emptyPolls = 0
	} else if f.emptyPolls%2 == 0 {
		f.program.Waits()
	}
}

// Do runs a function with the Loop held. It fails instead if the fabric has been closed.
func (f *Fabric) Do(do func() error) error {
	f.Net.Lock()
	defer f.Net.Unlock()
	if f.closed {
		return fmt.Errorf("the fabric: %w", backend.ErrClosed)
	}
	return do()
}

func (f *Fabric) wakeWatchers() {
	close(f.adaptersChanged)
	f.adaptersChanged = make(chan struct{})
}

// Close stops the cluster, closes what the program has left open, and describes each of those.
// Closing it again does nothing.
func (f *Fabric) Close() (leaked []string) {
	var left []handle
	err := f.Do(func() error {
		for h := range f.open {
			left = append(left, h)
			leaked = append(leaked, h.String())
		}
		f.closed = true
		f.wakeWatchers()
		return nil
	})
	if err != nil {
		return nil
	}
	f.Cluster.Close()
	for _, h := range left {
		h.Close()
	}
	slices.Sort(leaked)
	return leaked
}

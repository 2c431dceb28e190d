package device

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/hw/hca"
)

// Owner says whom a context belongs to. The zero value is a program in this process.
type Owner struct {
	PID int
	// Client names a part of the stack itself, such as "ib_cm", which in Linux would be in the
	// kernel. Its objects are outside the adapter's limits and counts.
	Client string
}

func (o Owner) isStack() bool { return o.Client != "" }

// String names the owner in causes.
func (o Owner) String() string {
	switch {
	case o.isStack():
		return o.Client
	case o.PID == 0:
		return "this program"
	}
	return fmt.Sprintf("pid %d", o.PID)
}

// Context is one user's session with one adapter, like Linux's ib_ucontext. It owns the objects
// that are created in it.
type Context struct {
	Device *Device
	Owner  Owner
	// Serial numbers the adapter's contexts and objects together, from 1.
	Serial uint64
	// Verbs is set if a program has opened the context for verbs, and not for MADs or rdma_cm.
	Verbs bool
	// Program, if it is set before any object is created, has them all sanitized.
	Program *hca.Program
	// Locked, if set, limits the memory that is registered in it, together with its process's other contexts.
	Locked *LockedMemory

	storage hca.Storage
	onEvent hca.PortHandler
	objects map[*Object]struct{}
	closed  bool
}

// Open creates a context whose queues are allocated from storage. onEvent, which may be nil, gets
// the events of the adapter and its ports.
func (d *Device) Open(owner Owner, storage hca.Storage, onEvent hca.PortHandler) (*Context, error) {
	if err := d.check(owner, "open device"); err != nil {
		return nil, err
	}
	d.serial++
	c := &Context{
		Device:  d,
		Owner:   owner,
		Serial:  d.serial,
		storage: storage,
		onEvent: onEvent,
		objects: map[*Object]struct{}{},
	}
	d.contexts = append(d.contexts, c)
	return c, nil
}

// Check fails an operation if the context is closed, its adapter is gone, or a fault is set for it.
func (c *Context) Check(op string) error {
	if c.closed && !c.Device.removed {
		return cause.Refuse(op, syscall.EBADF, "the context is closed")
	}
	return c.Device.check(c.Owner, op)
}

// These are the operations of the data path, as causes and faults name them.
const (
	OpPostSend = "post send"
	OpPostRecv = "post receive"
	OpPollCQ   = "poll CQ"
)

// CheckDataPath fails one of those operations if a fault is set for it.
func (c *Context) CheckDataPath(op string) error {
	host := c.Device.Host
	if !host.FailsDataPath {
		return nil
	}
	return host.Check(c.Device, c.Owner, op)
}

// Objects returns the context's objects, oldest first. An object is always newer
// than those that it uses.
func (c *Context) Objects() []*Object {
	return slices.SortedFunc(maps.Keys(c.objects), oldestFirst)
}

func (c *Context) count(kind Kind, change int) {
	if !c.Owner.isStack() {
		c.Device.counts[kind] += change
	}
}

// notify tells the host's OnObject hook that an object has been created or destroyed.
func (c *Context) notify(o *Object) {
	if onObject := c.Device.Host.OnObject; onObject != nil && !c.Owner.isStack() {
		onObject(c, o)
	}
}

// Abandon closes the context of a program that has exited or closed it. Objects that the program
// has leaked are recorded as a misuse.
func (c *Context) Abandon() {
	if leaked := c.Objects(); len(leaked) > 0 {
		causes := &c.Device.Adapter.Node.Net.Causes
		causes.Misusef("%v on %v leaked %s", c.Owner, c.Device, summarize(leaked))
	}
	c.Close()
}

// summarize names the first few objects, and counts the rest.
func summarize(objects []*Object) string {
	const maxNamed = 8
	var names []string
	for _, o := range objects[:min(len(objects), maxNamed)] {
		names = append(names, o.String())
	}
	summary := strings.Join(names, ", ")
	if len(objects) > maxNamed {
		summary += fmt.Sprintf(" and %d more", len(objects)-maxNamed)
	}
	return summary
}

// Close destroys all of the context's objects, each before those that it uses. Closing it again
// does nothing.
func (c *Context) Close() {
	c.closed = true
	for _, o := range slices.Backward(c.Objects()) {
		o.release()
	}
	d := c.Device
	d.contexts = slices.DeleteFunc(d.contexts, func(other *Context) bool { return other == c })
}

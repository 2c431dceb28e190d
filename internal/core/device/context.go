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

// Owner is whom a context belongs to. The zero value is a program in this process.
type Owner struct {
	PID int
	// Client names a part of the stack itself, whose objects are outside the
	// adapter's limits and counts.
	Client string
}

func (o Owner) isStack() bool { return o.Client != "" }

func (o Owner) String() string {
	switch {
	case o.isStack():
		return o.Client
	case o.PID == 0:
		return "this program"
	}
	return fmt.Sprintf("pid %d", o.PID)
}

// Context is one user's session with one adapter.
type Context struct {
	Device *Device
	Owner  Owner
	Serial uint64
	// Verbs is set for a context that a program has opened as such.
	Verbs bool

	storage hca.Storage
	onEvent hca.PortHandler
	objects map[*Object]struct{}
	closed  bool
}

// Open starts a context whose queues come from storage. onEvent may be nil.
func (d *Device) Open(owner Owner, storage hca.Storage, onEvent hca.PortHandler) (*Context, error) {
	if err := d.check(owner, "open device"); err != nil {
		return nil, err
	}
	d.serial++
	c := &Context{Device: d, Owner: owner, Serial: d.serial, storage: storage, onEvent: onEvent, objects: map[*Object]struct{}{}}
	d.contexts = append(d.contexts, c)
	return c, nil
}

// Check refuses a call on a context that can take none.
func (c *Context) Check(op string) error {
	if c.closed && !c.Device.removed {
		return cause.Refuse(op, syscall.EBADF, "the context is closed")
	}
	return c.Device.check(c.Owner, op)
}

// Objects returns the context's objects, oldest first. An object is always newer
// than those that it uses.
func (c *Context) Objects() []*Object {
	return slices.SortedFunc(maps.Keys(c.objects), func(a, b *Object) int { return newestFirst(b, a) })
}

func (c *Context) count(kind Kind, change int) {
	if !c.Owner.isStack() {
		c.Device.counts[kind] += change
	}
}

func (c *Context) notify(o *Object) {
	if onObject := c.Device.Host.OnObject; onObject != nil && !c.Owner.isStack() {
		onObject(c, o)
	}
}

// Abandon is Close for a program that has left objects behind, which is recorded as a misuse.
func (c *Context) Abandon() {
	const most = 8
	if left := c.Objects(); len(left) > 0 {
		names := strings.Trim(strings.ReplaceAll(fmt.Sprintf("%q", left[:min(len(left), most)]), `" "`, ", "), `["]`)
		if len(left) > most {
			names += fmt.Sprintf(" and %d more", len(left)-most)
		}
		c.Device.Adapter.Node.Net.Causes.Misusef("%v on %v leaked %s", c.Owner, c.Device, names)
	}
	c.Close()
}

// Close destroys all of the context's objects. Closing it again does nothing.
func (c *Context) Close() {
	c.closed = true
	for _, o := range slices.Backward(c.Objects()) {
		o.release()
	}
	c.Device.contexts = slices.DeleteFunc(c.Device.contexts, func(other *Context) bool { return other == c })
}

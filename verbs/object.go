package verbs

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"syscall"

	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/cause"
)

func refuse(errno syscall.Errno, format string, args ...any) error {
	return cause.Refuse("", errno, format, args...)
}

// kind orders objects so that none uses one of a later kind.
type kind uint8

const (
	kindPD kind = iota
	kindCQ
	kindRegion
	kindSRQ
	kindAH
	kindWindow
	kindQP
)

func (k kind) String() string {
	return [...]string{"PD", "CQ", "region", "SRQ", "AH", "window", "QP"}[k]
}

// object is a place in a device's tree. It changes only with the device locked.
type object struct {
	device *Device
	kind   kind
	serial uint64
	name   string
	back   backend.Object
	uses   []*object
	users  int
	ended  func(why error) // wakes those who wait on it; may be nil
	closed bool
}

// usable refuses an object that is gone. The lock of any of its device's queues will do.
func (o *object) usable() error {
	if o.closed {
		return fmt.Errorf("%s: %w", o.name, ErrClosed)
	}
	return o.device.err
}

// usableOn also refuses one of another device.
func (o *object) usableOn(d *Device) error {
	if o.device != d {
		return invalid("%s was not made on this device", cmp.Or(o.name, "an object"))
	}
	return o.usable()
}

// create adds an object that build has made.
func (d *Device) create(o *object, k kind, build func() (backend.Object, error), uses ...*object) error {
	d.back.Lock()
	defer d.back.Unlock()
	err := d.err
	for _, used := range uses {
		err = cmp.Or(err, used.usableOn(d))
	}
	if err == nil {
		o.back, err = build()
	}
	if err != nil {
		return failed("create "+k.String(), err)
	}
	d.serial++
	o.device, o.kind, o.serial, o.uses, o.name = d, k, d.serial, uses, cmp.Or(o.name, fmt.Sprintf("%v %d", k, d.serial))
	for _, used := range uses {
		used.users++
	}
	d.objects[o] = struct{}{}
	return nil
}

// do runs a call on the object with its device locked.
func (o *object) do(op string, call func() error) error {
	o.device.back.Lock()
	defer o.device.back.Unlock()
	if err := o.usable(); err != nil {
		return failed(op, err)
	}
	return failed(op, call())
}

func (o *object) close() error {
	d := o.device
	d.back.Lock()
	defer d.back.Unlock()
	if o.closed {
		return nil
	}
	if o.users > 0 {
		all := d.usersFirst()
		user := all[slices.IndexFunc(all, func(other *object) bool { return slices.Contains(other.uses, o) })]
		return failed("close "+o.name, refuse(syscall.EBUSY, "%s still uses it", user.name))
	}
	if err := o.back.Destroy(); err != nil && d.err == nil {
		return failed("close "+o.name, err)
	}
	o.forget()
	return nil
}

func (o *object) forget() {
	for _, used := range o.uses {
		used.users--
	}
	delete(o.device.objects, o)
	if o.closed = true; o.ended != nil {
		o.ended(ErrClosed)
	}
}

func (d *Device) usersFirst() []*object {
	return slices.SortedFunc(maps.Keys(d.objects), func(a, b *object) int {
		return cmp.Or(cmp.Compare(b.kind, a.kind), cmp.Compare(b.serial, a.serial))
	})
}

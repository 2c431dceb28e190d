package verbs

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"syscall"

	"github.com/verbena-ib/verbena/internal/backend"
)

// kind is the kind of an object. No object uses one of a later kind.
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

// object is what PDs, CQs, QPs and the rest have in common: their device, and which objects
// use which. It changes only with the device locked.
type object struct {
	device *Device
	kind   kind
	serial uint64
	name   string // for errors
	back   backend.Object
	uses   []*object
	users  int
	wake   func() // wakes the goroutines that wait on the object; may be nil
	closed bool
}

func (o *object) wakeWaiters() {
	if o.wake != nil {
		o.wake()
	}
}

// usable refuses an object that is closed, or whose adapter has been removed. It needs the
// device's lock, or that of any of the device's queues.
func (o *object) usable() error {
	if o.closed {
		return fmt.Errorf("%s: %w", o.name, ErrClosed)
	}
	return o.device.err
}

// usableOn is usable that also refuses an object of another device.
func (o *object) usableOn(d *Device) error {
	if o.device != d {
		return invalid("%s was not made on this device", cmp.Or(o.name, "an object"))
	}
	return o.usable()
}

// create checks the objects that a new one uses, has build make it in the back end, and adds
// it to the device. build runs with the device locked, and may set o.name.
func (d *Device) create(o *object, k kind, build func() (backend.Object, error), uses ...*object) error {
	op := "create " + k.String()
	d.back.Lock()
	defer d.back.Unlock()
	if d.err != nil {
		return failed(op, d.err)
	}
	for _, used := range uses {
		if err := used.usableOn(d); err != nil {
			return d.failed(op, err)
		}
	}
	back, err := build()
	if err != nil {
		return d.failed(op, err)
	}
	d.lastSerial++
	o.device = d
	o.kind = k
	o.serial = d.lastSerial
	o.back = back
	o.uses = uses
	if o.name == "" {
		o.name = fmt.Sprintf("%v %d", k, o.serial)
	}
	for _, used := range uses {
		used.users++
	}
	d.objects[o] = struct{}{}
	return nil
}

// orNil returns a new object, unless creating it has failed.
func orNil[T any](v *T, err error) (*T, error) {
	if err != nil {
		return nil, err
	}
	return v, nil
}

// do runs a call with the device locked, if the object is usable.
func (o *object) do(op string, call func() error) error {
	o.device.back.Lock()
	defer o.device.back.Unlock()
	if err := o.usable(); err != nil {
		return failed(op, err)
	}
	return o.device.failed(op, call())
}

// close destroys the object, unless another uses it.
func (o *object) close() error {
	d := o.device
	d.back.Lock()
	defer d.back.Unlock()
	if o.closed {
		return nil
	}
	if o.users > 0 {
		return d.failed("close "+o.name, refuse(syscall.EBUSY, "%s still uses it", o.firstUser().name))
	}
	// The objects of a removed adapter can always be closed.
	if err := o.back.Destroy(); err != nil && d.err == nil {
		return d.failed("close "+o.name, err)
	}
	o.forget()
	return nil
}

// firstUser returns one of the object's users, of which it must have some.
func (o *object) firstUser() *object {
	all := o.device.usersFirst()
	i := slices.IndexFunc(all, func(other *object) bool { return slices.Contains(other.uses, o) })
	return all[i]
}

// forget removes a destroyed object from its device.
func (o *object) forget() {
	for _, used := range o.uses {
		used.users--
	}
	delete(o.device.objects, o)
	o.closed = true
	o.wakeWaiters()
}

// usersFirst returns the device's objects in an order in which they can be destroyed.
func (d *Device) usersFirst() []*object {
	return slices.SortedFunc(maps.Keys(d.objects), func(a, b *object) int {
		return cmp.Or(cmp.Compare(b.kind, a.kind), cmp.Compare(b.serial, a.serial))
	})
}

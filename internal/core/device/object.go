package device

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"syscall"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
)

// Kind is the kind of an object.
type Kind uint8

// The kinds.
const (
	KindPD Kind = iota
	KindMR
	KindMW
	KindCQ
	KindSRQ
	KindQP
	KindAH
	KindPool  // of MAD buffers
	KindAgent // of the MAD layer
	KindConnection
	numKinds
)

func (k Kind) String() string {
	return [numKinds]string{"PD", "MR", "MW", "CQ", "SRQ", "QP", "AH", "MAD pool", "MAD agent", "CM ID"}[k]
}

// Limit returns how many objects of the kind an adapter can have.
func (k Kind) Limit() int {
	const software = 1 << 16
	return cmp.Or([numKinds]int{hca.MaxPDs, hca.MaxMRs, hca.MaxMWs, hca.MaxCQs, hca.MaxSRQs, hca.MaxQPs, hca.MaxAHs}[k], software)
}

// HWObject is what an object stands for, in the adapter or in a client.
type HWObject interface{ Destroy() }

// Object is what all objects have in common: a place in their context's tree.
type Object struct {
	ctx          *Context
	kind         Kind
	serial       uint64
	id           fmt.Stringer // its QP number or key, if it has one
	uses         []*Object
	users        map[*Object]struct{}
	externalUser func() string // names a user that the tree cannot know of; may be nil
	hwObject     HWObject
	gone         bool
}

func newestFirst(a, b *Object) int { return cmp.Compare(b.serial, a.serial) }

func (o *Object) String() string {
	if o.id != nil {
		return fmt.Sprintf("%v %v", o.kind, o.id)
	}
	return fmt.Sprintf("%v %d", o.kind, o.serial)
}

// Kind returns the object's kind.
func (o *Object) Kind() Kind { return o.kind }

// Serial numbers an adapter's objects and contexts, from 1.
func (o *Object) Serial() uint64 { return o.serial }

// Number returns the number in the object's name.
func (o *Object) Number() uint64 {
	if qp, ok := o.id.(ib.QPN); ok {
		return uint64(qp)
	}
	return o.serial
}

// Uses returns the objects that this one holds.
func (o *Object) Uses() []*Object { return slices.Clone(o.uses) }

// Users returns the objects that hold this one, newest first.
func (o *Object) Users() []*Object { return slices.SortedFunc(maps.Keys(o.users), newestFirst) }

// HWObject returns what the object stands for. It is valid until Gone.
func (o *Object) HWObject() HWObject { return o.hwObject }

// create is the one way in which objects come to be. Everything that can fail
// comes before build, which must itself leave nothing behind if it fails.
func (c *Context) create(o *Object, kind Kind, build func() error, uses ...*Object) error {
	op, d := "create "+kind.String(), c.Device
	if err := c.Check(op); err != nil {
		return err
	}
	for _, used := range uses {
		switch {
		case used.ctx.Device != d:
			return cause.Refuse(op, syscall.EINVAL,
				"%v is on %v, not on %v, and objects of two adapters cannot be mixed", used, used.ctx.Device, d)
		case used.ctx != c:
			return cause.Refuse(op, syscall.EINVAL, "%v belongs to another context, and serves only that", used)
		case used.gone:
			return cause.Refuse(op, syscall.EINVAL, "%v has been destroyed", used)
		}
	}
	if !c.Owner.isStack() && d.counts[kind] >= kind.Limit() {
		return cause.Refuse(op, syscall.ENOMEM, "%v has reached its limit of %d", d, kind.Limit())
	}
	if err := build(); err != nil {
		return err
	}
	d.serial++
	o.ctx, o.kind, o.serial, o.uses = c, kind, d.serial, uses
	for _, used := range uses {
		if used.users == nil {
			used.users = map[*Object]struct{}{}
		}
		used.users[o] = struct{}{}
	}
	c.objects[o] = struct{}{}
	c.count(kind, 1)
	c.notify(o)
	return nil
}

// Destroy frees the object unless it is in use. Destroying it again, or after
// its context or adapter has gone, does nothing.
func (o *Object) Destroy() error {
	if o.gone {
		return nil
	}
	op := "destroy " + o.kind.String()
	if err := o.ctx.Check(op); err != nil {
		return err
	}
	user := ""
	if len(o.users) > 0 {
		user = o.Users()[0].String()
	} else if o.externalUser != nil {
		user = o.externalUser()
	}
	if user != "" {
		return cause.Refuse(op, syscall.EBUSY, "%s still uses %v", user, o)
	}
	o.release()
	return nil
}

// Discard is Destroy for the stack's own objects, which no fault may keep alive.
// Nothing may still use the object.
func (o *Object) Discard() {
	if !o.gone {
		o.release()
	}
}

func (o *Object) release() {
	o.gone = true
	o.hwObject.Destroy()
	for _, used := range o.uses {
		delete(used.users, o)
	}
	delete(o.ctx.objects, o)
	o.ctx.count(o.kind, -1)
	o.ctx.notify(o)
}

// Gone reports whether the object has been destroyed, by whomever.
func (o *Object) Gone() bool { return o.gone }

// Resource is an object with a counterpart in the adapter.
type Resource[T any] struct {
	Object
	hw T
}

// Use returns the counterpart for a call, unless the call must be refused.
func (r *Resource[T]) Use(op string) (hw T, err error) {
	if err := r.ctx.Check(op); err != nil {
		return hw, err
	}
	if r.gone {
		return hw, cause.Refuse(op, syscall.EINVAL, "%v has been destroyed", &r.Object)
	}
	return r.hw, nil
}

// HW returns the counterpart for the data path. It is valid until Gone.
func (r *Resource[T]) HW() T { return r.hw }

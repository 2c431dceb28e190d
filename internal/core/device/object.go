package device

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"syscall"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/ib"
)

// Kind is the type of an object.
type Kind uint8

// An object is one of the verbs' resources, or belongs to the MAD layer or to rdma_cm.
const (
	KindPD Kind = iota
	KindMR
	KindMW
	KindCQ
	KindSRQ
	KindQP
	KindAH
	KindPool       // a pool of MAD buffers
	KindAgent      // a MAD agent
	KindConnection // an rdma_cm ID
	numKinds
)

// String returns the kind as it appears in the names of objects.
func (k Kind) String() string {
	return [numKinds]string{
		KindPD:         "PD",
		KindMR:         "MR",
		KindMW:         "MW",
		KindCQ:         "CQ",
		KindSRQ:        "SRQ",
		KindQP:         "QP",
		KindAH:         "AH",
		KindPool:       "MAD pool",
		KindAgent:      "MAD agent",
		KindConnection: "CM ID",
	}[k]
}

// limit returns how many objects of the kind programs can have on an adapter, and what that limit
// is called.
func (k Kind) limit(limits *ib.Limits) (most int, name string) {
	switch k {
	case KindPD:
		return limits.PDs, "max_pd"
	case KindMR:
		return limits.MRs, "max_mr"
	case KindMW:
		return limits.MWs, "max_mw"
	case KindCQ:
		return limits.CQs, "max_cq"
	case KindSRQ:
		return limits.SRQs, "max_srq"
	case KindQP:
		return limits.QPs, "max_qp"
	case KindAH:
		return limits.AHs, "max_ah"
	default: // these take none of the adapter's resources
		return 1 << 16, k.String() + "s"
	}
}

// checkRoom returns an error unless programs may have one more object of a kind on the adapter.
func (d *Device) checkRoom(op string, kind Kind) error {
	switch most, name := kind.limit(&d.Adapter.Limits); {
	case most == 0:
		return cause.Refuse(op, syscall.EOPNOTSUPP, "%v has no %vs: its %s is 0", d, kind, name)
	case d.counts[kind] >= most:
		return cause.Refuse(op, syscall.ENOMEM, "%v has reached its limit of %d (%s)", d, most, name)
	}
	return nil
}

// HWObject is the implementation behind an Object: the adapter's QP, say, or a client's MAD agent.
type HWObject interface{ Destroy() }

// Object is what all objects have in common: their context, and which others they use and are used
// by. It corresponds to Linux's ib_uobject.
type Object struct {
	ctx      *Context
	kind     Kind
	serial   uint64
	id       fmt.Stringer // its QP number or key, if it has one
	hwObject HWObject
	gone     bool

	uses  []*Object
	users map[*Object]struct{}
	// externalUser, if set, names a user that only the adapter knows of, such as a window that a
	// work request has bound. It returns "" if there is none.
	externalUser func() string
	onRelease    func() // may be nil
}

func oldestFirst(a, b *Object) int { return cmp.Compare(a.serial, b.serial) }
func newestFirst(a, b *Object) int { return cmp.Compare(b.serial, a.serial) }

// String names the object by its kind and its QP number, key or serial number.
func (o *Object) String() string {
	if o.id != nil {
		return fmt.Sprintf("%v %v", o.kind, o.id)
	}
	return fmt.Sprintf("%v %d", o.kind, o.serial)
}

// Kind returns the object's kind.
func (o *Object) Kind() Kind { return o.kind }

// Serial returns the object's position among all objects and contexts that its adapter has had,
// counting from 1.
func (o *Object) Serial() uint64 { return o.serial }

// Number returns a QP's number, or any other object's serial number.
func (o *Object) Number() uint64 {
	if qp, ok := o.id.(ib.QPN); ok {
		return uint64(qp)
	}
	return o.serial
}

// Uses returns the objects that this one keeps alive.
func (o *Object) Uses() []*Object { return slices.Clone(o.uses) }

// Users returns the objects that keep this one alive, newest first.
func (o *Object) Users() []*Object { return slices.SortedFunc(maps.Keys(o.users), newestFirst) }

// HWObject returns the implementation behind the object, which is valid until the object is Gone.
func (o *Object) HWObject() HWObject { return o.hwObject }

// create is the only way in which objects are made. Every check comes before build, and nothing
// after it can fail. So a failure leaves nothing behind, provided that build leaves nothing.
func (c *Context) create(o *Object, kind Kind, build func() error, uses ...*Object) error {
	op := "create " + kind.String()
	if err := c.Check(op); err != nil {
		return err
	}
	for _, used := range uses {
		if err := c.checkUsable(op, used); err != nil {
			return err
		}
	}
	d := c.Device
	if !c.Owner.isStack() {
		if err := d.checkRoom(op, kind); err != nil {
			return err
		}
	}
	if err := build(); err != nil {
		return err
	}
	d.serial++
	o.ctx = c
	o.kind = kind
	o.serial = d.serial
	o.uses = uses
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

// checkUsable returns an error unless a new object in this context may use o.
func (c *Context) checkUsable(op string, o *Object) error {
	switch {
	case o.ctx.Device != c.Device:
		return cause.Refuse(op, syscall.EINVAL,
			"%v is on %v, not on %v, and objects of two adapters cannot be mixed",
			o, o.ctx.Device, c.Device)
	case o.ctx != c:
		return cause.Refuse(op, syscall.EINVAL,
			"%v belongs to another context, and serves only that", o)
	case o.gone:
		return cause.Refuse(op, syscall.EINVAL, "%v has been destroyed", o)
	}
	return nil
}

// Destroy frees the object, or fails with EBUSY if it is in use. Destroying it again, or after
// its context or adapter has gone, does nothing.
func (o *Object) Destroy() error {
	if o.gone {
		return nil
	}
	op := "destroy " + o.kind.String()
	if err := o.ctx.Check(op); err != nil {
		return err
	}
	if user := o.anyUser(); user != "" {
		return cause.Refuse(op, syscall.EBUSY, "%s still uses %v", user, o)
	}
	o.ctx.Program.NoteDestroy(o.hwObject)
	o.release()
	return nil
}

// anyUser names something that still uses the object, or returns "".
func (o *Object) anyUser() string {
	if len(o.users) > 0 {
		return o.Users()[0].String()
	}
	if o.externalUser != nil {
		return o.externalUser()
	}
	return ""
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
	if o.onRelease != nil {
		o.onRelease()
	}
	for _, used := range o.uses {
		delete(used.users, o)
	}
	delete(o.ctx.objects, o)
	o.ctx.count(o.kind, -1)
	o.ctx.notify(o)
}

// Gone reports whether the object has been destroyed, on its own or with its context or adapter.
func (o *Object) Gone() bool { return o.gone }

// Resource is an Object whose implementation has the type T.
type Resource[T any] struct {
	Object
	hw T
}

// Use returns the implementation for a control operation. It fails if the object or its context
// is gone, or if a fault is set for the operation.
func (r *Resource[T]) Use(op string) (hw T, err error) {
	if err := r.ctx.Check(op); err != nil {
		return hw, err
	}
	if r.gone {
		return hw, cause.Refuse(op, syscall.EINVAL, "%v has been destroyed", &r.Object)
	}
	return r.hw, nil
}

// HW returns the implementation without Use's checks, for the data path. It is valid until the
// object is Gone.
func (r *Resource[T]) HW() T { return r.hw }

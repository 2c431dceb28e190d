package access

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"syscall"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/hca"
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
	kinds
)

func (k Kind) String() string { return [kinds]string{"PD", "MR", "MW", "CQ", "SRQ", "QP", "AH"}[k] }

// Limit returns how many objects of the kind an adapter can have.
func (k Kind) Limit() int {
	return [kinds]int{hca.MaxPDs, hca.MaxMRs, hca.MaxMWs, hca.MaxCQs, hca.MaxSRQs, hca.MaxQPs, hca.MaxAHs}[k]
}

// Object is what all objects have in common: a place in their context's tree.
type Object struct {
	ctx    *Context
	kind   Kind
	serial uint64
	id     fmt.Stringer // its QP number or key, if it has one
	uses   []*Object
	users  map[*Object]struct{}
	held   func() string // names a user that the tree cannot know of; may be nil
	free   func()
	gone   bool
}

func newestFirst(a, b *Object) int { return cmp.Compare(b.serial, a.serial) }

func (o *Object) String() string {
	if o.id != nil {
		return fmt.Sprintf("%v %v", o.kind, o.id)
	}
	return fmt.Sprintf("%v %d", o.kind, o.serial)
}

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
			return cause.Refuse(op, syscall.EINVAL, "%v is on %v, not on %v", used, used.ctx.Device, d)
		case used.ctx != c:
			return cause.Refuse(op, syscall.EINVAL, "%v belongs to another context", used)
		case used.gone:
			return cause.Refuse(op, syscall.EINVAL, "%v has been destroyed", used)
		}
	}
	if d.counts[kind]-d.reserved[kind] >= kind.Limit() {
		return cause.Refuse(op, syscall.ENOMEM, "%v has reached its limit of %d", d, kind.Limit())
	}
	if err := build(); err != nil {
		return err
	}
	c.serial++
	o.ctx, o.kind, o.serial, o.uses = c, kind, c.serial, uses
	for _, used := range uses {
		if used.users == nil {
			used.users = map[*Object]struct{}{}
		}
		used.users[o] = struct{}{}
	}
	c.objects[o] = struct{}{}
	d.counts[kind]++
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
		user = slices.MinFunc(slices.Collect(maps.Keys(o.users)), newestFirst).String()
	} else if o.held != nil {
		user = o.held()
	}
	if user != "" {
		return cause.Refuse(op, syscall.EBUSY, "%s still uses %v", user, o)
	}
	o.release()
	return nil
}

func (o *Object) release() {
	o.gone = true
	o.free()
	for _, used := range o.uses {
		delete(used.users, o)
	}
	delete(o.ctx.objects, o)
	o.ctx.Device.counts[o.kind]--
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

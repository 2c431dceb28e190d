//go:build linux

package uverbs

import (
	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/access"
	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/linux/abi"
)

// A handle is an index below a base that tells kinds and open devices apart,
// so that one passed to the wrong device is not mistaken for another object.
const (
	indexBits = 17
	kindBits  = 3
)

// table holds one kind of a file's objects.
type table[T any] struct {
	kind  access.Kind
	base  abi.Handle
	items []*T
	free  []int
}

func newTable[T any](kind access.Kind, salt uint32) table[T] {
	return table[T]{kind: kind, base: abi.Handle((salt<<kindBits | (uint32(kind) + 1)) << indexBits)}
}

func (t *table[T]) add(item *T) abi.Handle {
	i := len(t.items)
	if last := len(t.free) - 1; last >= 0 {
		i, t.free = t.free[last], t.free[:last]
		t.items[i] = item
	} else {
		t.items = append(t.items, item)
	}
	return t.base + abi.Handle(i)
}

func (t *table[T]) all(yield func(*T) bool) {
	for _, item := range t.items {
		if item != nil && !yield(item) {
			return
		}
	}
}

// find returns an object, or nil.
func (t *table[T]) find(h abi.Handle) *T {
	if i := h - t.base; i < abi.Handle(len(t.items)) {
		return t.items[i]
	}
	return nil
}

func (t *table[T]) get(h abi.Handle) (*T, error) {
	if item := t.find(h); item != nil {
		return item, nil
	}
	return nil, cause.Refuse("look up "+t.kind.String(), unix.EINVAL,
		"handle %#x is not of this context; the %v may be destroyed, or on another adapter", uint32(h), t.kind)
}

// destroy destroys an object and frees its handle.
func destroy[T any, P interface {
	*T
	Destroy() error
}](t *table[T], h abi.Handle) (*T, error) {
	item, err := t.get(h)
	if err != nil {
		return nil, err
	}
	if err := P(item).Destroy(); err != nil {
		return nil, err
	}
	t.items[h-t.base], t.free = nil, append(t.free, int(h-t.base))
	return item, nil
}

// use returns an object, and its counterpart in the adapter, for a call.
func use[H, T any, P interface {
	*T
	Use(op string) (H, error)
}](t *table[T], h abi.Handle, op string) (item *T, hw H, err error) {
	if item, err = t.get(h); err == nil {
		hw, err = P(item).Use(op)
	}
	return item, hw, err
}

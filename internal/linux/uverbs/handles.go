//go:build linux

package uverbs

import (
	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/linux/abi"
)

// A handle has three fields. From its top bit down they are the low bits of the file's serial
// number, the kind of object, and an index into that kind's table. Linux has only the index. The
// other two keep a handle that is passed to the wrong context from naming some other object there.
const (
	indexBits = 17
	kindBits  = 3
	fileShift = kindBits + indexBits
)

// handleTable maps handles to a file's objects of one kind.
type handleTable[T any] struct {
	file  *File
	kind  device.Kind
	base  abi.Handle // the handle of index 0
	items []*T       // nil where the index is free
	free  []int      // the free indexes
}

func newHandleTable[T any](kind device.Kind, f *File) handleTable[T] {
	base := f.serial<<fileShift | (uint32(kind)+1)<<indexBits
	return handleTable[T]{file: f, kind: kind, base: abi.Handle(base)}
}

// issued reports whether a handle carries this file's serial number.
func (f *File) issued(h abi.Handle) bool {
	const fileMask = 1<<(32-fileShift) - 1
	return uint32(h)>>fileShift == f.serial&fileMask
}

// add gives an object a handle, reusing the one that was freed last if there is any.
func (t *handleTable[T]) add(item *T) abi.Handle {
	if len(t.free) == 0 {
		t.items = append(t.items, item)
		return t.base + abi.Handle(len(t.items)-1)
	}
	last := len(t.free) - 1
	index := t.free[last]
	t.free = t.free[:last]
	t.items[index] = item
	return t.base + abi.Handle(index)
}

// all iterates over the table's objects.
func (t *handleTable[T]) all(yield func(*T) bool) {
	for _, item := range t.items {
		if item != nil && !yield(item) {
			return
		}
	}
}

// find returns the object that a handle names, or nil.
func (t *handleTable[T]) find(h abi.Handle) *T {
	if i := h - t.base; i < abi.Handle(len(t.items)) {
		return t.items[i]
	}
	return nil
}

// get is like find, but returns an error that says why there is no such object.
func (t *handleTable[T]) get(h abi.Handle) (*T, error) {
	if item := t.find(h); item != nil {
		return item, nil
	}
	return nil, t.refuse(h, unix.EINVAL)
}

// refuse says why a handle is not in the table. As on Linux, a handle that names nothing gives
// ENOENT, and one of another kind gives EINVAL. On Linux, another context's handle can give either,
// so the caller chooses the errno for that.
func (t *handleTable[T]) refuse(h abi.Handle, ifForeign unix.Errno) error {
	op := "look up " + t.kind.String()
	if t.file.issued(h) && h>>indexBits != t.base>>indexBits {
		return cause.Refuse(op, unix.EINVAL, "handle %#x is that of another kind of object", uint32(h))
	}
	for _, other := range t.file.server.files {
		if other != t.file && other.issued(h) {
			return cause.Refuse(op, ifForeign,
				"handle %#x belongs to another context, on %v, and an object serves only its own",
				uint32(h), other.device)
		}
	}
	return cause.Refuse(op, unix.ENOENT,
		"handle %#x is not of this context; the %v may be destroyed", uint32(h), t.kind)
}

// destroy destroys an object and frees its handle.
func destroy[T any, P interface {
	*T
	Destroy() error
}](t *handleTable[T], h abi.Handle) (*T, error) {
	item := t.find(h)
	if item == nil {
		return nil, t.refuse(h, unix.ENOENT)
	}
	if err := P(item).Destroy(); err != nil {
		return nil, err
	}
	index := int(h - t.base)
	t.items[index] = nil
	t.free = append(t.free, index)
	return item, nil
}

// use looks an object up for the operation op. It also returns the adapter's side of the object,
// which has the type H.
func use[H, T any, P interface {
	*T
	Use(op string) (H, error)
}](t *handleTable[T], h abi.Handle, op string) (item *T, hw H, err error) {
	item, err = t.get(h)
	if err != nil {
		return nil, hw, err
	}
	hw, err = P(item).Use(op)
	return item, hw, err
}

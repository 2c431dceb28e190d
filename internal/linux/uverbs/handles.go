//go:build linux

package uverbs

import (
	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/linux/abi"
)

// A handle is an index below a base that tells kinds and open devices apart,
// so that one passed to the wrong device is not mistaken for another object.
const (
	indexBits = 17
	kindBits  = 3
)

// handleTable holds one kind of a file's objects.
type handleTable[T any] struct {
	file  *File
	kind  device.Kind
	base  abi.Handle
	items []*T
	free  []int
}

func newHandleTable[T any](kind device.Kind, f *File) handleTable[T] {
	return handleTable[T]{file: f, kind: kind, base: abi.Handle((f.salt<<kindBits | (uint32(kind) + 1)) << indexBits)}
}

// issued reports whether a handle has the file's base.
func (f *File) issued(h abi.Handle) bool {
	const shift = kindBits + indexBits
	return uint32(h)>>shift == f.salt<<shift>>shift
}

func (t *handleTable[T]) add(item *T) abi.Handle {
	i := len(t.items)
	if last := len(t.free) - 1; last >= 0 {
		i, t.free = t.free[last], t.free[:last]
		t.items[i] = item
	} else {
		t.items = append(t.items, item)
	}
	return t.base + abi.Handle(i)
}

func (t *handleTable[T]) all(yield func(*T) bool) {
	for _, item := range t.items {
		if item != nil && !yield(item) {
			return
		}
	}
}

// find returns an object, or nil.
func (t *handleTable[T]) find(h abi.Handle) *T {
	if i := h - t.base; i < abi.Handle(len(t.items)) {
		return t.items[i]
	}
	return nil
}

func (t *handleTable[T]) get(h abi.Handle) (*T, error) {
	if item := t.find(h); item != nil {
		return item, nil
	}
	return nil, t.refuse(h, unix.EINVAL)
}

// refuse says why a handle is not in the table. As on Linux, one that names nothing is ENOENT and
// one of another kind is EINVAL. There another context's handle can be either, so the caller chooses.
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
	return cause.Refuse(op, unix.ENOENT, "handle %#x is not of this context; the %v may be destroyed", uint32(h), t.kind)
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
	t.items[h-t.base], t.free = nil, append(t.free, int(h-t.base))
	return item, nil
}

// use returns an object, and its counterpart in the adapter, for a call.
func use[H, T any, P interface {
	*T
	Use(op string) (H, error)
}](t *handleTable[T], h abi.Handle, op string) (item *T, hw H, err error) {
	if item, err = t.get(h); err == nil {
		hw, err = P(item).Use(op)
	}
	return item, hw, err
}

package ib

import (
	"fmt"
	"strings"
)

// Access is a set of rights to memory.
type Access uint32

// The rights, and AccessZeroBased, which makes a window's addresses start at 0.
const (
	AccessLocalWrite Access = 1 << iota
	AccessRemoteWrite
	AccessRemoteRead
	AccessRemoteAtomic
	AccessWindowBind
	AccessZeroBased

	AccessRemote = AccessRemoteWrite | AccessRemoteRead | AccessRemoteAtomic
)

func (a Access) String() string {
	return flagNames(a, "IBV_ACCESS_", "LOCAL_WRITE REMOTE_WRITE REMOTE_READ REMOTE_ATOMIC MW_BIND ZERO_BASED")
}

// flagNames spells a set of flags as C does, given the bits' names in order.
func flagNames[T ~uint32](set T, prefix, names string) string {
	var parts []string
	for i, name := range strings.Fields(names) {
		if set&(1<<i) != 0 {
			parts, set = append(parts, prefix+name), set&^(1<<i)
		}
	}
	if set != 0 || parts == nil {
		parts = append(parts, fmt.Sprintf("%#x", uint32(set)))
	}
	return strings.Join(parts, "|")
}

// NeedsLocalWrite reports whether the rights let a peer change the memory.
func (a Access) NeedsLocalWrite() bool { return a&(AccessRemoteWrite|AccessRemoteAtomic) != 0 }

// WindowType says how a memory window is bound and unbound (IBA 10.6.7.2).
type WindowType uint8

// A window of type 1 serves its whole PD and may be bound again at will. One of
// type 2 (2B) serves the QP that bound it, until it is invalidated.
const (
	WindowType1 WindowType = 1
	WindowType2 WindowType = 2
)

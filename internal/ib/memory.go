package ib

import (
	"fmt"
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

// Addr is an address in some address space or memory region.
type Addr uint64

func (a Addr) String() string { return fmt.Sprintf("%#x", uint64(a)) }

// Key is a memory key, local or remote: a 24-bit index and an 8-bit tag.
type Key uint32

// Index returns the part of the key that the adapter owns.
func (k Key) Index() uint32 { return uint32(k >> 8) }

func (k Key) String() string { return fmt.Sprintf("%#x", uint32(k)) }

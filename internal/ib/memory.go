package ib

import (
	"fmt"
)

// Addr is a virtual address in a program's address space or in a memory region.
type Addr uint64

// String spells the address in hexadecimal.
func (a Addr) String() string { return fmt.Sprintf("%#x", uint64(a)) }

// Key is an L_Key or an R_Key, which names a memory region or window. It has a 24-bit index,
// which the adapter owns, and an 8-bit tag, which the consumer may change.
type Key uint32

// Index returns the key without its tag.
func (k Key) Index() uint32 { return uint32(k >> 8) }

// String spells the key in hexadecimal.
func (k Key) String() string { return fmt.Sprintf("%#x", uint32(k)) }

// Access is a set of access flags of a memory region, a window or a QP (enum ibv_access_flags).
type Access uint32

// The access flags. Local reads are always allowed. AccessZeroBased is no right: it makes a
// window's addresses start at 0.
const (
	AccessLocalWrite Access = 1 << iota
	AccessRemoteWrite
	AccessRemoteRead
	AccessRemoteAtomic
	AccessWindowBind
	AccessZeroBased

	AccessRemote = AccessRemoteWrite | AccessRemoteRead | AccessRemoteAtomic
)

// String spells the flags as a C program does.
func (a Access) String() string {
	const names = "LOCAL_WRITE REMOTE_WRITE REMOTE_READ REMOTE_ATOMIC MW_BIND ZERO_BASED"
	return flagNames(a, "IBV_ACCESS_", names)
}

// NeedsLocalWrite reports whether the flags let a peer change the memory, which verbs allows only
// in a region that has AccessLocalWrite.
func (a Access) NeedsLocalWrite() bool { return a&(AccessRemoteWrite|AccessRemoteAtomic) != 0 }

// WindowType says how a memory window is bound and unbound (enum ibv_mw_type, IBA 10.6.7.2).
type WindowType uint8

// A window of type 1 serves its whole PD and may be bound again at will. One of
// type 2 (2B) serves the QP that bound it, until it is invalidated.
const (
	WindowType1 WindowType = 1
	WindowType2 WindowType = 2
)

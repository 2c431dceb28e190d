package hca

// This file is memory protection: the table of keys, the checks of every access, and regions.

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"syscall"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/mem"
)

// KeySlots is the size of an adapter's key table.
const KeySlots = 1 << 17

// A key is an index of 24 bits and a tag, which each bind of a window may change.
const (
	keyTagBits = 8
	keyTagMask = 1<<keyTagBits - 1
)

// KeySlot is a key's place in the table. No two live keys of an adapter share one.
type KeySlot uint32

// SlotOf returns a key's slot.
func SlotOf(key ib.Key) KeySlot { return KeySlot(key.Index() % KeySlots) }

// Region is a range of memory, and the rights to access it.
type Region struct {
	PD     PD
	Space  mem.Space
	Addr   ib.Addr // where it starts in Space
	IOVA   ib.Addr // the address by which work requests name its start
	Len    uint64
	Access ib.Access
	// OnDemand is IBV_ACCESS_ON_DEMAND: its pages are not pinned.
	OnDemand bool
	// Relaxed is IBV_ACCESS_RELAXED_ORDERING: the bytes of a write may land in any order.
	Relaxed bool
}

// keyEntry is an entry of the key table: the memory that a key gives access to. That is a whole
// MR, or the part of one that an MW is bound to.
type keyEntry struct {
	Region
	key ib.Key
	mr  *MR // one of these two is set
	mw  *MW
}

func (e *keyEntry) String() string {
	if e.mw != nil {
		return "MW " + e.key.String()
	}
	return "MR " + e.key.String()
}

// span checks a range against the entry's bounds, and translates it to its address space.
func (e *keyEntry) span(addr ib.Addr, n uint64) (mem.Span, error) {
	switch off := uint64(addr - e.IOVA); {
	case addr < e.IOVA:
		return mem.Span{}, fmt.Errorf("%d bytes before the start of %v", e.IOVA-addr, e)
	case off > e.Len || n > e.Len-off:
		return mem.Span{}, fmt.Errorf("%d bytes past the end of %v", off+n-e.Len, e)
	default:
		return mem.Span{Space: e.Space, Addr: e.Addr + ib.Addr(off), Len: int(n)}, nil
	}
}

// addKey gives an entry an unused key, and puts it in the table.
func (a *Adapter) addKey(e *keyEntry) {
	taken := func(index uint32) bool { return a.keys[SlotOf(ib.Key(index<<keyTagBits))] != nil }
	e.key = ib.Key(a.ids.next(&a.ids.key, taken) << keyTagBits)
	if a.ids.Random {
		e.key |= ib.Key(rand.Uint32() & keyTagMask)
	}
	a.keys[SlotOf(e.key)] = e
}

// lookup returns a key's entry, if the key is valid and belongs to the PD.
func (a *Adapter) lookup(key ib.Key, pd PD) (*keyEntry, error) {
	switch e := a.keys[SlotOf(key)]; {
	case e == nil || e.key != key:
		return nil, a.unknownKey(key)
	case e.PD != pd:
		return nil, fmt.Errorf("%v is in another PD, and a key serves only the queues of its own", e)
	default:
		return e, nil
	}
}

// unknownKey explains why the adapter does not have a key.
func (a *Adapter) unknownKey(key ib.Key) error {
	if mw := a.windowAt(key); mw != nil {
		return fmt.Errorf(
			"%v has no key %v; that window is now %v, and only the key of its last bind is valid", a, key, mw)
	}
	owner := ""
	for _, other := range a.ids.adapters {
		if e := other.keys[SlotOf(key)]; e != nil && e.key == key {
			owner = "; that is one of " + other.String()
			break
		}
	}
	return fmt.Errorf(
		"a key is valid only while it is registered, and only on its own adapter: %v has no key %v%s",
		a, key, owner)
}

// require checks that the key has the rights that an access needs.
func (e *keyEntry) require(rights ib.Access) error {
	if e.Access&rights != rights {
		return fmt.Errorf("%v lacks %v, which this access needs", e, rights)
	}
	return nil
}

// localSpan checks a scatter/gather element's lkey, PD, rights and bounds, and returns the memory
// that it names. An empty element needs no key.
func (a *Adapter) localSpan(pd PD, sge ib.SGE, need ib.Access) (mem.Span, error) {
	if sge.Len == 0 {
		return mem.Span{}, nil
	}
	e, err := a.lookup(sge.LKey, pd)
	if err != nil {
		return mem.Span{}, err
	}
	if e.mw != nil {
		return mem.Span{}, fmt.Errorf("%v is no local key: an SGE must name a region, not a window", e)
	}
	if err := e.require(need); err != nil {
		return mem.Span{}, err
	}
	return e.span(sge.Addr, uint64(sge.Len))
}

// remoteSpan checks the rkey, PD, rights and bounds of an access by the QP's peer, and returns the
// memory that it names. An access to no bytes needs no key.
func (qp *QP) remoteSpan(key ib.Key, addr ib.Addr, n int, need ib.Access) (mem.Span, error) {
	if n == 0 {
		return mem.Span{}, nil
	}
	e, err := qp.adapter.lookup(key, qp.pd)
	switch {
	case err != nil:
		return mem.Span{}, err
	case e.mw != nil && e.mw.bound == nil:
		return mem.Span{}, fmt.Errorf("%v is not bound, or has been invalidated, and so opens nothing", e)
	case e.mw != nil && e.mw.typ == ib.WindowType2 && e.mw.qp != qp.num:
		return mem.Span{}, fmt.Errorf(
			"%v was bound on QP %v, and a window of type 2 serves only that QP", e, e.mw.qp)
	}
	if err := e.require(need); err != nil {
		return mem.Span{}, err
	}
	return e.span(addr, uint64(n))
}

// localView checks scatter/gather elements, and returns a view of their memory. It reuses list.
func (a *Adapter) localView(list *mem.List, pd PD, sges []ib.SGE, need ib.Access) (mem.View, error) {
	list.Reset()
	for _, sge := range sges {
		span, err := a.localSpan(pd, sge, need)
		if err != nil {
			return mem.View{}, err
		}
		list.Add(span)
	}
	return list.View(), nil
}

// storePayload copies a packet's payload, and returns the destination's error. The source's is the
// sender's to report, and shows in p.Payload.ReadErr.
func (a *Adapter) storePayload(into mem.View, p *fabric.Packet) error {
	_, err := a.net.Copier.Copy(into, p.Payload)
	return err
}

// MR is a memory region.
type MR struct {
	keyEntry
	adapter *Adapter
	windows map[*MW]struct{}
}

// Register makes a memory region, as ibv_reg_mr does. It does not touch or pin the memory.
func (a *Adapter) Register(r Region) (*MR, error) {
	const op = "register MR"
	const known = ib.AccessLocalWrite | ib.AccessRemote | ib.AccessWindowBind | ib.AccessZeroBased
	switch unknown := r.Access &^ known; {
	case unknown != 0:
		return nil, cause.Refuse(op, syscall.EINVAL, "access flags %v are unknown", unknown)
	case r.Access.NeedsLocalWrite() && r.Access&ib.AccessLocalWrite == 0:
		return nil, cause.Refuse(op, syscall.EINVAL,
			"%v needs %v", r.Access&ib.AccessRemote, ib.AccessLocalWrite)
	case r.Len > math.MaxUint64-uint64(max(r.Addr, r.IOVA)):
		return nil, cause.Refuse(op, syscall.EINVAL, "the range wraps around the end of memory")
	}
	if r.Access&ib.AccessZeroBased != 0 {
		r.IOVA = 0
	}
	mr := &MR{keyEntry: keyEntry{Region: r}, adapter: a}
	mr.mr = mr
	a.addKey(&mr.keyEntry)
	return mr, nil
}

// Key returns the region's key, which is both its lkey and its rkey.
func (mr *MR) Key() ib.Key { return mr.key }

// BoundWindow returns one of the windows that are bound to the region, or nil.
func (mr *MR) BoundWindow() *MW {
	for mw := range mr.windows {
		return mw
	}
	return nil
}

// Destroy ends the region, and unbinds its windows.
func (mr *MR) Destroy() {
	for mw := range mr.windows {
		mw.unbind()
	}
	delete(mr.adapter.keys, SlotOf(mr.key))
}

// processGone reports whether a copy failed because the memory's process has ended.
// Its adapter is then as good as switched off.
func processGone(err error) bool { return errors.Is(err, mem.ErrGone) }

// CheckSGEs returns the error that a PD's QPs would meet in using the elements, or nil.
func (a *Adapter) CheckSGEs(pd PD, sges []ib.SGE, need ib.Access) error {
	_, err := a.localView(new(mem.List), pd, sges, need)
	return err
}

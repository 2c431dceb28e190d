package hca

import (
	"errors"
	"fmt"
	"math"
	"syscall"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/mem"
)

// KeySlots is the size of an adapter's key table.
const KeySlots = 1 << 17

// KeySlot is a key's place in the table. No two live keys of an adapter share one.
type KeySlot uint32

// SlotOf returns a key's slot.
func SlotOf(key ib.Key) KeySlot { return KeySlot(key.Index() % KeySlots) }

// Region is a range of memory and the rights to it.
type Region struct {
	PD     PD
	Space  mem.Space
	Addr   ib.Addr // where it starts in Space
	IOVA   ib.Addr // what work requests call its start
	Len    uint64
	Access ib.Access
}

// keyEntry is what a key opens: a whole region, or the part that an MW is bound to.
type keyEntry struct {
	Region
	key ib.Key
	mr  *MR // one of these two is set
	mw  *MW
}

func (w *keyEntry) String() string {
	if w.mw != nil {
		return "MW " + w.key.String()
	}
	return "MR " + w.key.String()
}

// span checks a range against the window's bounds.
func (w *keyEntry) span(addr ib.Addr, n uint64) (mem.Span, error) {
	switch off := uint64(addr - w.IOVA); {
	case addr < w.IOVA:
		return mem.Span{}, fmt.Errorf("%d bytes before the start of %v", w.IOVA-addr, w)
	case off > w.Len || n > w.Len-off:
		return mem.Span{}, fmt.Errorf("%d bytes past the end of %v", off+n-w.Len, w)
	default:
		return mem.Span{Space: w.Space, Addr: w.Addr + ib.Addr(off), Len: int(n)}, nil
	}
}

func (a *Adapter) addKey(w *keyEntry) {
	index := nextID(&a.ids.key, func(i uint32) bool { return a.keys[SlotOf(ib.Key(i<<8))] != nil })
	w.key = ib.Key(index << 8)
	a.keys[SlotOf(w.key)] = w
}

// lookup finds what a key opens for a QP in a PD.
func (a *Adapter) lookup(key ib.Key, pd PD) (*keyEntry, error) {
	switch w := a.keys[SlotOf(key)]; {
	case w == nil || w.key != key:
		return nil, a.unknownKey(key)
	case w.PD != pd:
		return nil, fmt.Errorf("%v is in another PD, and a key serves only the queues of its own", w)
	default:
		return w, nil
	}
}

func (a *Adapter) unknownKey(key ib.Key) error {
	if w := a.keys[SlotOf(key)]; w != nil && w.mw != nil && w.key.Index() == key.Index() {
		return fmt.Errorf("%v has no key %v; that window is now %v, and only the key of its last bind is valid",
			a, key, w)
	}
	owner := a.elsewhere(func(other *Adapter) bool {
		w := other.keys[SlotOf(key)]
		return w != nil && w.key == key
	})
	return fmt.Errorf("a key is valid only while it is registered, and only on its own adapter: %v has no key %v%s",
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

// Register makes a region.
func (a *Adapter) Register(r Region) (*MR, error) {
	const op = "register MR"
	switch unknown := r.Access &^ (ib.AccessLocalWrite | ib.AccessRemote | ib.AccessWindowBind | ib.AccessZeroBased); {
	case unknown != 0:
		return nil, cause.Refuse(op, syscall.EINVAL, "access flags %v are unknown", unknown)
	case r.Access.NeedsLocalWrite() && r.Access&ib.AccessLocalWrite == 0:
		return nil, cause.Refuse(op, syscall.EINVAL, "%v needs %v", r.Access&ib.AccessRemote, ib.AccessLocalWrite)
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

// CheckSGEs says why a PD's QPs could not use the elements, if they could not.
func (a *Adapter) CheckSGEs(pd PD, sges []ib.SGE, need ib.Access) error {
	_, err := a.localView(new(mem.List), pd, sges, need)
	return err
}

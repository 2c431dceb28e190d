package hca

import (
	"fmt"
	"syscall"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/ib"
)

// MW is a memory window: an rkey for part of a region, which a work request can bind and
// invalidate.
type MW struct {
	keyEntry
	adapter *Adapter
	typ     ib.WindowType
	bound   *MR    // nil while it is not bound
	qp      ib.QPN // the QP that bound it
}

// NewWindow makes a window that is not bound.
func (a *Adapter) NewWindow(pd PD, typ ib.WindowType) (*MW, error) {
	if typ != ib.WindowType1 && typ != ib.WindowType2 {
		return nil, cause.Refuse("allocate MW", syscall.EINVAL, "the types are 1 and 2, not %d", typ)
	}
	mw := &MW{keyEntry: keyEntry{Region: Region{PD: pd}}, adapter: a, typ: typ}
	mw.mw = mw
	a.addKey(&mw.keyEntry)
	return mw, nil
}

// Key returns the window's current rkey.
func (mw *MW) Key() ib.Key { return mw.key }

// Destroy ends the window.
func (mw *MW) Destroy() {
	mw.unbind()
	delete(mw.adapter.keys, SlotOf(mw.key))
}

func (mw *MW) unbind() {
	if mw.bound != nil {
		delete(mw.bound.windows, mw)
	}
	mw.bound = nil
	mw.Region = Region{PD: mw.PD}
}

// windowAt returns the window that has the key's index, whatever its tag, or nil.
func (a *Adapter) windowAt(key ib.Key) *MW {
	e := a.keys[SlotOf(key)]
	if e == nil || e.key.Index() != key.Index() {
		return nil
	}
	return e.mw
}

// bind carries out an OpBind. A length of zero unbinds a window of type 1.
func (qp *QP) bind(b *ib.WindowBinding, newKey ib.Key) error {
	mw := qp.adapter.windowAt(b.Window)
	if mw == nil {
		return fmt.Errorf("%v has no MW %v", qp.adapter, b.Window)
	}
	switch {
	case mw.PD != qp.pd:
		return fmt.Errorf("%v is in another PD, and only a QP of its own may bind it", mw)
	case mw.typ == ib.WindowType2 && mw.bound != nil:
		return fmt.Errorf("%v is of type 2 and still bound; it must be invalidated first", mw)
	case mw.typ == ib.WindowType2 && b.Len == 0:
		return fmt.Errorf("%v is of type 2 and cannot be bound to no bytes", mw)
	case mw.typ == ib.WindowType1 && b.Access&ib.AccessZeroBased != 0:
		return fmt.Errorf("%v is of type 1 and cannot be zero-based", mw)
	}
	if b.Len == 0 {
		mw.unbind()
	} else if err := mw.bindTo(b); err != nil {
		return err
	}
	mw.key = mw.key&^keyTagMask | newKey&keyTagMask
	mw.qp = qp.num
	return nil
}

// bindTo checks the region and the range of a binding, and makes the window cover them.
func (mw *MW) bindTo(b *ib.WindowBinding) error {
	e, err := mw.adapter.lookup(b.Region, mw.PD)
	switch {
	case err != nil:
		return err
	case e.mr == nil:
		return fmt.Errorf("%v is no region, and a window can be bound only to one", e)
	case e.Access&ib.AccessWindowBind == 0:
		return fmt.Errorf("%v lacks %v, which binding a window needs", e, ib.AccessWindowBind)
	case b.Access.NeedsLocalWrite() && e.Access&ib.AccessLocalWrite == 0:
		return fmt.Errorf("%v lacks %v, which a window for remote writes or atomics needs",
			e, ib.AccessLocalWrite)
	}
	span, err := e.span(b.Addr, b.Len)
	if err != nil {
		return err
	}
	mw.unbind()
	mw.Region = Region{
		PD: mw.PD, Space: e.Space, Addr: span.Addr, IOVA: b.Addr, Len: b.Len,
		Access: b.Access & ib.AccessRemote,
	}
	if b.Access&ib.AccessZeroBased != 0 {
		mw.IOVA = 0
	}
	mw.bound = e.mr
	if e.mr.windows == nil {
		e.mr.windows = map[*MW]struct{}{}
	}
	e.mr.windows[mw] = struct{}{}
	return nil
}

// invalidate unbinds a window of type 2, for the QP itself or for its peer.
func (qp *QP) invalidate(key ib.Key, forPeer bool) error {
	e, err := qp.adapter.lookup(key, qp.pd)
	switch {
	case err != nil:
		return err
	case e.mw == nil || e.mw.typ != ib.WindowType2:
		return fmt.Errorf("%v is no window of type 2, and nothing else can be invalidated", e)
	case forPeer && e.mw.bound != nil && e.mw.qp != qp.num:
		return fmt.Errorf("%v was bound on QP %v, and only that QP's peer may invalidate it", e, e.mw.qp)
	case e.mw.bound != nil && e.mw.qp != qp.num && qp.adapter.QP(e.mw.qp) != nil:
		return fmt.Errorf("%v was bound on QP %v, and only that QP may invalidate it while it exists",
			e, e.mw.qp)
	}
	e.mw.unbind()
	return nil
}

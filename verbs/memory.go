package verbs

import (
	"math"
	"slices"
	"sync/atomic"

	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/ib"
)

// PD is a protection domain. A QP can use only the regions, windows and address handles of
// its own PD.
type PD struct {
	o    object
	back backend.PD
}

// NewPD allocates a protection domain.
func (d *Device) NewPD() (*PD, error) {
	if d.isZero() {
		return nil, failed("create PD", backend.ZeroValue("Device"))
	}
	pd := new(PD)
	err := d.create(&pd.o, kindPD, func() (_ backend.Object, err error) {
		pd.back, err = d.back.NewPD()
		return pd.back, err
	})
	return orNil(pd, err)
}

// Close frees the protection domain. It fails with EBUSY while any object is still in it.
func (pd *PD) Close() error {
	if pd.isZero() {
		return failed("close", backend.ZeroValue("PD"))
	}
	return pd.o.close()
}

// Region is a memory region (an ibv_mr): memory that is registered for an adapter to use.
type Region struct {
	o      object
	memory []byte
	keys   backend.Keys
}

// Register registers memory with the given access rights, as ibv_reg_mr does. The region keeps
// the memory alive. Memory that is not Go's must stay mapped until the region is closed.
func (pd *PD) Register(memory []byte, rights Access) (*Region, error) {
	if pd.isZero() {
		return nil, failed("create region", backend.ZeroValue("PD"))
	}
	r := &Region{memory: slices.Clip(memory)}
	err := pd.o.device.create(&r.o, kindRegion, func() (back backend.Object, err error) {
		switch {
		case len(memory) == 0:
			return nil, invalid("a region needs at least one byte")
		case rights&^allRights != 0:
			return nil, invalid("the rights %#x are unknown", uint32(rights))
		}
		back, r.keys, err = pd.back.Register(memory, ib.Access(rights))
		return back, err
	}, &pd.o)
	return orNil(r, err)
}

// Close deregisters the region. Requests that still name it fail, and the adapter changes none
// of its memory afterwards.
func (r *Region) Close() error {
	if r.isZero() {
		return failed("close", backend.ZeroValue("Region"))
	}
	return r.o.close()
}

// Bytes returns the memory that was registered.
func (r *Region) Bytes() []byte { return r.memory }

// Span is a range of bytes within a region: a scatter/gather element (an ibv_sge). Its bounds
// are checked when it is posted.
type Span struct {
	Region      *Region
	Offset, Len int
}

// Span returns the length bytes of the region that start at offset.
func (r *Region) Span(offset, length int) Span {
	return Span{Region: r, Offset: offset, Len: length}
}

// maxSpanLen is the length of the longest span.
const maxSpanLen = math.MaxInt32

// sge checks a span for use on a device, and converts it.
func (s *Span) sge(d *Device) (ib.SGE, error) {
	r := s.Region
	if r == nil {
		return ib.SGE{}, invalid("a span has no region")
	}
	if r.o.device != d || r.o.closed {
		return ib.SGE{}, r.o.usableOn(d)
	}
	if s.Offset < 0 || s.Len < 0 || s.Len > min(maxSpanLen, len(r.memory)-s.Offset) {
		return ib.SGE{}, invalid("%d bytes at offset %d do not lie within %s, which has %d",
			s.Len, s.Offset, r.o.name, len(r.memory))
	}
	return ib.SGE{Addr: r.keys.Start + ib.Addr(s.Offset), Len: uint32(s.Len), LKey: r.keys.Local}, nil
}

// Remote is a location in a peer's memory, for RDMA reads, writes and atomics. The peer gets it
// from [Region.Remote] or [Window.Remote], and sends it by any means, for which
// [Remote.MarshalBinary] gives an encoding.
type Remote struct {
	Addr uint64 // a virtual address of the peer's, not an offset into its region
	Key  RKey
}

// Add returns the location that is offset bytes further on, with the same key.
func (r Remote) Add(offset int) Remote { return Remote{Addr: r.Addr + uint64(offset), Key: r.Key} }

// Remote returns the address and the R_Key by which a peer reaches the region's first byte.
func (r *Region) Remote() Remote {
	return Remote{Addr: uint64(r.keys.Start), Key: RKey(r.keys.Remote)}
}

// Window is a memory window of type 2. An [OpBind] on a QP opens part of a region to that QP's
// peer, until the window's key is invalidated.
type Window struct {
	o object
	// These are from the last OpBind that was posted.
	addr atomic.Uint64
	key  atomic.Uint32
}

// NewWindow allocates a memory window, which starts out unbound.
func (pd *PD) NewWindow() (*Window, error) {
	if pd.isZero() {
		return nil, failed("create window", backend.ZeroValue("PD"))
	}
	w := new(Window)
	err := pd.o.device.create(&w.o, kindWindow, func() (backend.Object, error) {
		back, key, err := pd.back.NewWindow()
		w.key.Store(uint32(key))
		return back, err
	}, &pd.o)
	return orNil(w, err)
}

// Remote returns the address and the R_Key by which a peer reaches the window's first byte.
// Both change each time that an [OpBind] is posted for the window.
func (w *Window) Remote() Remote { return Remote{Addr: w.addr.Load(), Key: RKey(w.key.Load())} }

// Close frees the window.
func (w *Window) Close() error {
	if w.isZero() {
		return failed("close", backend.ZeroValue("Window"))
	}
	return w.o.close()
}

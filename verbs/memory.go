package verbs

import (
	"sync/atomic"

	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/ib"
)

// PD is a protection domain: its QPs can use its regions, and no others.
type PD struct {
	o    object
	back backend.PD
}

// NewPD makes a protection domain.
func (d *Device) NewPD() (*PD, error) {
	pd := new(PD)
	return orNil(pd, d.create(&pd.o, kindPD, func() (_ backend.Object, err error) {
		pd.back, err = d.back.NewPD()
		return pd.back, err
	}))
}

func orNil[T any](v *T, err error) (*T, error) {
	if err != nil {
		return nil, err
	}
	return v, nil
}

// Close frees the domain.
func (pd *PD) Close() error { return pd.o.close() }

// Region is memory that an adapter may use.
type Region struct {
	o      object
	memory []byte
	keys   backend.Keys
}

// Register makes a region, which keeps the memory alive. Memory that is not Go's
// must stay mapped until the region is closed.
func (pd *PD) Register(memory []byte, rights Access) (*Region, error) {
	r := &Region{memory: memory[:len(memory):len(memory)]}
	return orNil(r, pd.o.device.create(&r.o, kindRegion, func() (back backend.Object, err error) {
		switch {
		case len(memory) == 0:
			return nil, invalid("a region needs at least one byte")
		case rights&^(LocalWrite|remoteRights|BindWindows) != 0:
			return nil, invalid("the rights %#x are unknown", uint32(rights))
		}
		back, r.keys, err = pd.back.Register(memory, ib.Access(rights))
		return back, err
	}, &pd.o))
}

// Close ends the region. Requests that still name it fail, and no byte lands afterwards.
func (r *Region) Close() error { return r.o.close() }

// Bytes returns the region's memory.
func (r *Region) Bytes() []byte { return r.memory }

// Span is part of a region. It is checked when it is posted.
type Span struct {
	Region      *Region
	Offset, Len int
}

// Span returns part of the region.
func (r *Region) Span(offset, length int) Span { return Span{r, offset, length} }

// element checks a span, and returns it as a device wants it.
func (s *Span) element(d *Device) (ib.SGE, error) {
	const longest = 1<<31 - 1
	r := s.Region
	if r == nil {
		return ib.SGE{}, invalid("a span has no region")
	}
	if r.o.device != d || r.o.closed {
		return ib.SGE{}, r.o.usableOn(d)
	}
	if s.Offset < 0 || s.Len < 0 || s.Len > min(longest, len(r.memory)-s.Offset) {
		return ib.SGE{}, invalid("%d bytes at offset %d do not lie within %s, which has %d", s.Len, s.Offset, r.o.name, len(r.memory))
	}
	return ib.SGE{Addr: r.keys.Start + ib.Addr(s.Offset), Len: uint32(s.Len), LKey: r.keys.Local}, nil
}

// Remote is a place in a peer's memory, as that peer has told it.
type Remote struct {
	Addr uint64
	Key  RKey
}

// Add returns a place further on.
func (r Remote) Add(offset int) Remote { return Remote{r.Addr + uint64(offset), r.Key} }

// Remote returns what a peer needs to reach the start of the region.
func (r *Region) Remote() Remote { return Remote{uint64(r.keys.Start), RKey(r.keys.Remote)} }

// Window opens part of a region to the peer of one QP, from an OpBind on that QP until
// its key is invalidated. It is of type 2.
type Window struct {
	o    object
	addr atomic.Uint64
	key  atomic.Uint32
}

// NewWindow makes a window that is not bound.
func (pd *PD) NewWindow() (*Window, error) {
	w := new(Window)
	return orNil(w, pd.o.device.create(&w.o, kindWindow, func() (backend.Object, error) {
		back, key, err := pd.back.NewWindow()
		w.key.Store(uint32(key))
		return back, err
	}, &pd.o))
}

// Remote returns what a peer needs to reach the window, as its last OpBind was posted.
func (w *Window) Remote() Remote { return Remote{w.addr.Load(), RKey(w.key.Load())} }

// Close ends the window.
func (w *Window) Close() error { return w.o.close() }

//go:build linux && cgo && (amd64 || arm64)

package native

import (
	"runtime"
	"syscall"
	"unsafe"

	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/ib"
)

// handle is a backend.Object: any object that libibverbs has created.
type handle struct {
	*device
	c       *opaque
	destroy function
	pinner  runtime.Pinner  // holds a region's memory
	onEvent ib.EventHandler // of a CQ, a QP or an SRQ
	notify  func()          // of a CQ
}

// create calls a constructor of libibverbs, and records the object with its destructor.
func (d *device) create(create, destroy function, args ...arg) (*handle, error) {
	c, err := callForPointer[opaque](create, args...)
	if err != nil {
		return nil, err
	}
	h := &handle{device: d, c: c, destroy: destroy}
	d.objects[addressOf(c)] = h
	return h, nil
}

func (h *handle) Destroy() error {
	if err := h.destroy.call(ptr(h.c)); err != nil {
		return err
	}
	h.pinner.Unpin()
	delete(h.objects, addressOf(h.c))
	return nil
}

// structOf returns a handle's C object as the struct that it is.
func structOf[T any](h *handle) *T { return (*T)(unsafe.Pointer(h.c)) }

// cAddress returns the address in C of a region, a window or an address handle.
func cAddress(o backend.Object) uintptr { return addressOf(o.(*handle).c) }

// pd is a backend.PD.
type pd struct{ *handle }

func (d *device) NewPD() (backend.PD, error) {
	h, err := d.create(d.lib.allocPD, d.lib.deallocPD, ptr(d.ctx))
	return pd{handle: h}, err
}

func (p pd) Register(memory []byte, rights ib.Access) (backend.Object, backend.Keys, error) {
	start := &memory[0]
	h, err := p.create(p.lib.regMR, p.lib.deregMR, ptr(p.c), ptr(start), num(len(memory)), num(rights))
	if err != nil {
		return nil, backend.Keys{}, err
	}
	h.pinner.Pin(start)
	mr := structOf[ibvMR](h)
	return h, backend.Keys{Start: ib.Addr(addressOf(start)), Local: mr.lkey, Remote: mr.rkey}, nil
}

func (p pd) NewWindow() (backend.Object, ib.Key, error) {
	if p.ctx.allocMW.address == 0 {
		return nil, 0, syscall.EOPNOTSUPP
	}
	h, err := p.create(p.ctx.allocMW, p.ctx.deallocMW, ptr(p.c), num(ib.WindowType2))
	if err != nil {
		return nil, 0, err
	}
	return h, structOf[ibvMW](h).rkey, nil
}

func (p pd) NewAH(path ib.Path) (backend.Object, error) {
	attr := ahAttrOf(path)
	return p.create(p.lib.createAH, p.lib.destroyAH, ptr(p.c), ptr(&attr))
}

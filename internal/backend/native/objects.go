//go:build linux && cgo && (amd64 || arm64)

package native

import (
	"runtime"
	"syscall"
	"unsafe"

	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/ib"
)

// handle is an object of libibverbs.
type handle struct {
	*device
	c       *opaque
	destroy function
	pinner  runtime.Pinner // of a region's memory
	onEvent ib.EventHandler
	notify  func()
}

func (d *device) create(create, destroy function, args ...arg) (*handle, error) {
	c, err := object[opaque](create, args...)
	h := &handle{device: d, c: c, destroy: destroy}
	if err == nil {
		d.objects[addressOf(c)] = h
	}
	return h, err
}

func (h *handle) Destroy() error {
	err := h.destroy.call(ptr(h.c))
	if err == nil {
		h.pinner.Unpin()
		delete(h.objects, addressOf(h.c))
	}
	return err
}

func view[T any](h *handle) *T { return (*T)(unsafe.Pointer(h.c)) }

func addressIn(o backend.Object) uintptr { return addressOf(o.(*handle).c) }

type pd struct{ *handle }

func (d *device) NewPD() (backend.PD, error) {
	h, err := d.create(d.lib.allocPD, d.lib.deallocPD, ptr(d.ctx))
	return pd{h}, err
}

func (p pd) Register(memory []byte, rights ib.Access) (backend.Object, backend.Keys, error) {
	h, err := p.create(p.lib.regMR, p.lib.deregMR, ptr(p.c), ptr(&memory[0]), num(len(memory)), num(rights))
	if err != nil {
		return nil, backend.Keys{}, err
	}
	h.pinner.Pin(&memory[0])
	return h, backend.Keys{Start: ib.Addr(addressOf(&memory[0])), Local: view[ibvMR](h).lkey, Remote: view[ibvMR](h).rkey}, nil
}

func (p pd) NewWindow() (backend.Object, ib.Key, error) {
	if p.ctx.allocMW.address == 0 {
		return nil, 0, syscall.EOPNOTSUPP
	}
	h, err := p.create(p.ctx.allocMW, p.ctx.deallocMW, ptr(p.c), num(ib.WindowType2))
	if err != nil {
		return nil, 0, err
	}
	return h, view[ibvMW](h).rkey, nil
}

func (p pd) NewAH(path ib.Path) (backend.Object, error) {
	return p.create(p.lib.newAH, p.lib.destroyAH, ptr(p.c), ptr(new(ahAttrOf(path))))
}

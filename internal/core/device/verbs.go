package device

// This file creates the objects of the verbs.

import (
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
)

type (
	// PD is a protection domain.
	PD = Resource[hca.PD]
	// MR is a memory region.
	MR = Resource[*hca.MR]
	// MW is a memory window.
	MW = Resource[*hca.MW]
	// CQ is a completion queue.
	CQ = Resource[*hca.CQ]
	// SRQ is a shared receive queue.
	SRQ = Resource[*hca.SRQ]
	// QP is a queue pair.
	QP = Resource[*hca.QP]
	// AH is an address handle.
	AH = Resource[*hca.AH]
)

// NewResource creates an object whose implementation is what build returns. The objects in uses
// cannot be destroyed before it.
func NewResource[T HWObject](
	c *Context, kind Kind, build func(*hca.Adapter) (T, error), uses ...*Object,
) (*Resource[T], error) {
	r := new(Resource[T])
	err := c.create(&r.Object, kind, func() (err error) {
		r.hw, err = build(c.Device.Adapter)
		return err
	}, uses...)
	if err != nil {
		return nil, err
	}
	r.hwObject = r.hw
	return r, nil
}

// NewPD creates a protection domain.
func (c *Context) NewPD() (*PD, error) {
	return NewResource(c, KindPD, func(a *hca.Adapter) (hca.PD, error) { return a.NewPD(), nil })
}

// NewMR registers a memory region in pd.
func (c *Context) NewMR(pd *PD, region hca.Region) (*MR, error) {
	region.PD = pd.hw
	var unpin func()
	build := func(a *hca.Adapter) (*hca.MR, error) {
		hw, err := a.Register(region)
		if err != nil {
			return nil, err
		}
		unpin, err = c.Locked.pin(&region)
		if err != nil {
			hw.Destroy()
			return nil, err
		}
		return hw, nil
	}
	mr, err := NewResource(c, KindMR, build, &pd.Object)
	if err != nil {
		return nil, err
	}
	mr.onRelease = unpin
	mr.id = mr.hw.Key()
	mr.externalUser = func() string {
		if mw := mr.hw.BoundWindow(); mw != nil {
			return mw.String()
		}
		return ""
	}
	return mr, nil
}

// NewMW creates a memory window.
func (c *Context) NewMW(pd *PD, typ ib.WindowType) (*MW, error) {
	build := func(a *hca.Adapter) (*hca.MW, error) { return a.NewWindow(pd.hw, typ) }
	return NewResource(c, KindMW, build, &pd.Object)
}

// NewAH creates an address handle.
func (c *Context) NewAH(pd *PD, path ib.Path) (*AH, error) {
	build := func(a *hca.Adapter) (*hca.AH, error) { return a.NewAH(pd.hw, path) }
	return NewResource(c, KindAH, build, &pd.Object)
}

// NewCQ creates a completion queue.
func (c *Context) NewCQ(config hca.CQConfig) (*CQ, error) {
	config.Program = c.Program
	build := func(a *hca.Adapter) (*hca.CQ, error) { return a.NewCQ(c.storage, config) }
	return NewResource(c, KindCQ, build)
}

// NewSRQ creates a shared receive queue in pd.
func (c *Context) NewSRQ(pd *PD, config hca.SRQConfig) (*SRQ, error) {
	config.PD = pd.hw
	config.Program = c.Program
	build := func(a *hca.Adapter) (*hca.SRQ, error) { return a.NewSRQ(c.storage, config) }
	return NewResource(c, KindSRQ, build, &pd.Object)
}

// QPParts are the objects that a QP uses. Only SRQ may be nil.
type QPParts struct {
	PD             *PD
	SendCQ, RecvCQ *CQ
	SRQ            *SRQ
}

// NewQP creates a queue pair. Its PD, CQs and SRQ come from parts, whatever config says.
func (c *Context) NewQP(parts QPParts, config hca.QPConfig) (*QP, error) {
	config.PD = parts.PD.hw
	config.SendCQ = parts.SendCQ.hw
	config.RecvCQ = parts.RecvCQ.hw
	config.SRQ = nil
	config.Owner = c.Owner.String()
	config.Program = c.Program
	config.Internal = c.Owner.isStack()
	uses := []*Object{&parts.PD.Object, &parts.SendCQ.Object, &parts.RecvCQ.Object}
	if parts.SRQ != nil {
		config.SRQ = parts.SRQ.hw
		uses = append(uses, &parts.SRQ.Object)
	}
	build := func(a *hca.Adapter) (*hca.QP, error) { return a.NewQP(c.storage, config) }
	qp, err := NewResource(c, KindQP, build, uses...)
	if err != nil {
		return nil, err
	}
	qp.id = qp.hw.Num()
	qp.externalUser = func() string {
		if groups := qp.hw.Groups(); len(groups) > 0 {
			return "multicast group " + groups[0].String()
		}
		return ""
	}
	return qp, nil
}

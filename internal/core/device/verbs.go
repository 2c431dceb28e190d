package device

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

// NewResource makes an object around what build returns.
func NewResource[T HWObject](c *Context, kind Kind, build func(*hca.Adapter) (T, error), uses ...*Object) (*Resource[T], error) {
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

// NewPD makes a protection domain.
func (c *Context) NewPD() (*PD, error) {
	return NewResource(c, KindPD, func(a *hca.Adapter) (hca.PD, error) { return a.NewPD(), nil })
}

// NewMR registers a region in pd.
func (c *Context) NewMR(pd *PD, region hca.Region) (*MR, error) {
	region.PD = pd.hw
	mr, err := NewResource(c, KindMR, func(a *hca.Adapter) (*hca.MR, error) { return a.Register(region) }, &pd.Object)
	if err != nil {
		return nil, err
	}
	mr.id = mr.hw.Key()
	mr.externalUser = func() string {
		if mw := mr.hw.BoundWindow(); mw != nil {
			return mw.String()
		}
		return ""
	}
	return mr, nil
}

// NewMW makes a memory window.
func (c *Context) NewMW(pd *PD, typ ib.WindowType) (*MW, error) {
	return NewResource(c, KindMW, func(a *hca.Adapter) (*hca.MW, error) { return a.NewWindow(pd.hw, typ) }, &pd.Object)
}

// NewAH makes an address handle.
func (c *Context) NewAH(pd *PD, path ib.Path) (*AH, error) {
	return NewResource(c, KindAH, func(a *hca.Adapter) (*hca.AH, error) { return a.NewAH(pd.hw, path) }, &pd.Object)
}

// NewCQ makes a completion queue.
func (c *Context) NewCQ(config hca.CQConfig) (*CQ, error) {
	return NewResource(c, KindCQ, func(a *hca.Adapter) (*hca.CQ, error) { return a.NewCQ(c.storage, config) })
}

// NewSRQ makes a shared receive queue in pd.
func (c *Context) NewSRQ(pd *PD, config hca.SRQConfig) (*SRQ, error) {
	config.PD = pd.hw
	return NewResource(c, KindSRQ, func(a *hca.Adapter) (*hca.SRQ, error) { return a.NewSRQ(c.storage, config) }, &pd.Object)
}

// QPParts are the objects that a QP uses. Only SRQ may be nil.
type QPParts struct {
	PD             *PD
	SendCQ, RecvCQ *CQ
	SRQ            *SRQ
}

// NewQP makes a queue pair. The parts take the place of config's.
func (c *Context) NewQP(parts QPParts, config hca.QPConfig) (*QP, error) {
	config.PD, config.SendCQ, config.RecvCQ, config.SRQ = parts.PD.hw, parts.SendCQ.hw, parts.RecvCQ.hw, nil
	config.Owner, config.Own = c.Owner.String(), c.Owner.isStack()
	uses := []*Object{&parts.PD.Object, &parts.SendCQ.Object, &parts.RecvCQ.Object}
	if parts.SRQ != nil {
		config.SRQ, uses = parts.SRQ.hw, append(uses, &parts.SRQ.Object)
	}
	qp, err := NewResource(c, KindQP, func(a *hca.Adapter) (*hca.QP, error) { return a.NewQP(c.storage, config) }, uses...)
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

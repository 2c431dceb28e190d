package mad

// This file is what Linux's issm device does: it sets the IsSM bit of a port's capability mask
// while a subnet manager runs there, and lets only one do so at a time.

import (
	"syscall"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/ib"
)

// issm records which subnet managers run on a port.
type issm struct {
	open    bool                 // by OpenISSM
	standby func(displaced bool) // from OpenStandbyISSM; may be nil
}

// OpenStandbyISSM sets the IsSM bit for a subnet manager that gives way to any other on the port.
// displaced is called with true when another opens the issm, and with false when that one closes it.
func (p *Port) OpenStandbyISSM(displaced func(bool)) {
	p.issm.standby = displaced
	p.SetCapability(ib.CapIsSM, true)
}

// CloseStandbyISSM undoes OpenStandbyISSM.
func (p *Port) CloseStandbyISSM() {
	p.issm.standby = nil
	p.setISSM(p.issm.open)
}

// OpenISSM announces that a subnet manager runs on the port, until release is called.
func (p *Port) OpenISSM() (release func(), err error) {
	if p.issm.open {
		return nil, cause.Refuse("become a subnet manager", syscall.EAGAIN, "%v already has one", p)
	}
	p.setISSM(true)
	return func() { p.setISSM(false) }, nil
}

func (p *Port) setISSM(open bool) {
	p.issm.open = open
	if p.stopped {
		return
	}
	if p.issm.standby != nil {
		p.issm.standby(open)
		return
	}
	p.SetCapability(ib.CapIsSM, open)
}

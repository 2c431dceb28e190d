package mad

import (
	"syscall"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/ib"
)

// issm is a port's place for a subnet manager, which shows as ib.CapIsSM.
type issm struct {
	taken    bool
	resident func(displaced bool)
}

// OpenStandbyISSM seats a manager that makes room for any other, and is told when it does.
func (p *Port) OpenStandbyISSM(displaced func(bool)) {
	p.issm.resident = displaced
	p.SetCapability(ib.CapIsSM, true)
}

// OpenISSM says that a subnet manager runs on the port, until leave is called.
func (p *Port) OpenISSM() (leave func(), err error) {
	if p.issm.taken {
		return nil, cause.Refuse("become a subnet manager", syscall.EAGAIN, "%v already has one", p)
	}
	p.setISSM(true)
	return func() { p.setISSM(false) }, nil
}

func (p *Port) setISSM(taken bool) {
	switch p.issm.taken = taken; {
	case p.stopped:
	case p.issm.resident != nil:
		p.issm.resident(taken)
	default:
		p.SetCapability(ib.CapIsSM, taken)
	}
}

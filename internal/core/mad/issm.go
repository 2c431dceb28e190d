package mad

import (
	"syscall"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/ib"
)

// seat is a port's place for a subnet manager, which shows as ib.CapIsSM.
type seat struct {
	taken    bool
	resident func(displaced bool)
}

// OpenStandbyISSM seats a manager that makes room for any other, and is told when it does.
func (p *Port) OpenStandbyISSM(displaced func(bool)) {
	p.seat.resident = displaced
	p.SetCapability(ib.CapIsSM, true)
}

// OpenISSM says that a subnet manager runs on the port, until leave is called.
func (p *Port) OpenISSM() (leave func(), err error) {
	if p.seat.taken {
		return nil, cause.Refuse("become a subnet manager", syscall.EAGAIN, "%v already has one", p)
	}
	p.setSeat(true)
	return func() { p.setSeat(false) }, nil
}

func (p *Port) setSeat(taken bool) {
	switch p.seat.taken = taken; {
	case p.stopped:
	case p.seat.resident != nil:
		p.seat.resident(taken)
	default:
		p.SetCapability(ib.CapIsSM, taken)
	}
}

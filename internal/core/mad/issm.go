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

// Reside seats a manager that makes room for any other, and is told when it does.
func (p *Port) Reside(displaced func(bool)) {
	p.seat.resident = displaced
	p.Offer(ib.CapIsSM, true)
}

// TakeSeat says that a subnet manager runs on the port, until leave is called.
func (p *Port) TakeSeat() (leave func(), err error) {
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
		p.Offer(ib.CapIsSM, taken)
	}
}

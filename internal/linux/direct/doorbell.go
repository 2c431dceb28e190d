//go:build linux

package direct

import "github.com/verbena-ib/verbena/internal/linux/procmem"

// Ring passes a doorbell on to the adapter, if there is work for it. Every doorbell must be
// followed by a call that starts after it was read.
func (qp *QP) Ring() {
	if qp.doubt != nil {
		if placed, inDoubt := qp.doubt.outcome(); !inDoubt {
			qp.doubt = nil
			qp.hw.Resume(placed)
		}
	}
	handedOver := false
	if qp.grant != nil {
		s := qp.journal.state()
		// An owner rings again for whatever it leaves, unless it has died and the
		// doorbell is that of a forked child.
		if s.owner() != 0 && s&granted != 0 && qp.device.process.Has(procmem.Thread(s.owner())) {
			return
		}
		handedOver = s.stage() != idle || s&granted == 0
	}
	if n, err := qp.hw.Sends.Len(); n > 0 || err != nil || handedOver {
		qp.hw.Doorbell()
	}
}

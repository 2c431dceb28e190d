//go:build linux

package direct

// Ring passes a doorbell on to the adapter, if there is work for it.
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
		if s.owner() != 0 && s&granted != 0 {
			return // the owner rings again for whatever it leaves
		}
		handedOver = s.stage() != idle || s&granted == 0
	}
	if n, err := qp.hw.Sends.Len(); n > 0 || err != nil || handedOver {
		qp.hw.Doorbell()
	}
}

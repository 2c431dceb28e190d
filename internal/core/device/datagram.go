package device

import (
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
)

// RestartDatagramQP takes one of the stack's own UD or special QPs from any state to RTS, with one
// receive posted for buffer. init and mask are the attributes of the move to Init, apart from the
// state. The QP's queues must come from hca.Local.
func RestartDatagramQP(qp *hca.QP, init ib.QPAttr, mask ib.QPAttrMask, buffer ib.SGE) error {
	if err := qp.Modify(ib.QPAttr{State: ib.StateReset}, ib.AttrState); err != nil {
		return err
	}
	init.State = ib.StateInit
	if err := qp.Modify(init, mask|ib.AttrState); err != nil {
		return err
	}
	if err := qp.Recvs.(*hca.LocalRecvs).Post(0, buffer); err != nil {
		return err
	}
	if err := qp.Modify(ib.QPAttr{State: ib.StateRTR}, ib.AttrState); err != nil {
		return err
	}
	return qp.Modify(ib.QPAttr{State: ib.StateRTS}, ib.AttrState|ib.AttrSendPSN)
}

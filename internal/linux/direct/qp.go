//go:build linux

package direct

import (
	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
)

// QP keeps the library's view of a queue pair up to date.
type QP struct {
	device         *Device
	hw             *hca.QP
	slot           *slot
	journal        *journal
	sendCQ, recvCQ *CQ
	grant          *grant // nil while the engine has the send queue
	inDoubt        *grant // a revoked one whose last write or atomic may or may not have executed
}

// AddQP shows a new QP to the library. Noticed says that the library will get its CreatedNotice.
func (d *Device) AddQP(handle Handle, hw *hca.QP, noticed bool) *QP {
	qp := &QP{
		device:  d,
		hw:      hw,
		slot:    &d.tables.Slots[handle.slot()],
		journal: &d.journals[handle.slot()],
		sendCQ:  d.manager.cqs[hw.Config().SendCQ],
		recvCQ:  d.manager.cqs[hw.Config().RecvCQ],
	}
	qp.sendCQ.startUsing(noticed)
	qp.recvCQ.startUsing(noticed)
	qp.Refresh()
	qp.slot.Handle.Store(uint32(handle))
	d.manager.qps[hw] = qp
	return qp
}

// Remove forgets a QP that has been destroyed.
func (qp *QP) Remove() {
	qp.slot.Handle.Store(0)
	delete(qp.device.manager.qps, qp.hw)
}

func (qp *QP) exists() bool { return qp.device.manager.qps[qp.hw] == qp }

// Refresh tells the library whether a doorbell will fail, and whether a grant is likely to follow
// it. It must be called after the QP has been modified.
func (qp *QP) Refresh() {
	var errno unix.Errno
	if qp.hw.State() < ib.StateRTS {
		errno = unix.EINVAL
	}
	qp.slot.Errno.Store(int32(errno))

	var expected uint32
	if qp.device.direct && qp.hw.State() == ib.StateRTS && qp.hw.Config().Type != ib.UD {
		expected = 1
	}
	qp.slot.GrantExpected.Store(expected)
}

// Doorbell passes a doorbell on to the adapter, if there is work for it. Call it after
// reading each doorbell ("No lost doorbell").
func (qp *QP) Doorbell() {
	qp.resolveDoubt()
	needsEngine := false
	if qp.grant != nil {
		s := qp.journal.state()
		if qp.ownerWillRing(s) {
			return
		}
		// The last owner has given up in the middle of a request, or the grant has stopped.
		needsEngine = s.stage() != idle || !s.granted()
	}
	posted, err := qp.hw.Sends.Len()
	if posted > 0 || err != nil || needsEngine {
		qp.hw.Doorbell()
	}
}

// ownerWillRing reports whether the journal has an owner, which rings again for whatever it leaves.
// One that has died does not, and the doorbell is then that of a forked child.
func (qp *QP) ownerWillRing(s state) bool {
	return s.hasOwner() && s.granted() && qp.device.process.Has(s.owner())
}

// resolveDoubt restarts the send queue if the result of the requests in doubt has become known.
func (qp *QP) resolveDoubt() {
	if qp.inDoubt == nil {
		return
	}
	executed, stillInDoubt := qp.inDoubt.executedRequests()
	if !stillInDoubt {
		qp.inDoubt = nil
		qp.hw.Resume(executed)
	}
}

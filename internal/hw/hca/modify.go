package hca

import (
	"cmp"
	"syscall"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

const opModify = "modify QP"

// move is a change of state and the attributes that go with it.
type move struct{ need, may QPAttrMask }

// moves is the state table for all transports together (IBA 11.2.5.2). Each
// type of QP takes from it only the attributes that it has: see attrsOf. Every
// state may also go to Reset, and all but Reset to Error, with no attributes.
var moves = map[[2]QPState]move{
	{StateReset, StateInit}: {need: AttrPKeyIndex | AttrPort | AttrAccess | AttrQKey},
	{StateInit, StateInit}:  {may: AttrPKeyIndex | AttrPort | AttrAccess | AttrQKey},
	{StateInit, StateRTR}: {
		need: AttrPath | AttrMTU | AttrDestQP | AttrRecvPSN | AttrDestRdAtomic | AttrRNRTimer,
		may:  AttrAltPath | AttrAccess | AttrPKeyIndex | AttrQKey,
	},
	{StateRTR, StateRTS}: {need: AttrSendPSN | AttrTimeout | AttrRetries | AttrRNRRetries | AttrRdAtomic, may: whileSending},
	{StateRTS, StateRTS}: {may: whileSending},
	{StateRTS, StateSQD}: {may: AttrNotifyDrained},
	{StateSQD, StateRTS}: {may: whileSending},
	{StateSQD, StateSQD}: {
		may: whileSending&^AttrCurrentState | AttrPKeyIndex | AttrPort | AttrPath |
			AttrTimeout | AttrRetries | AttrRNRRetries | AttrRdAtomic | AttrDestRdAtomic,
	},
	{StateSQE, StateRTS}: {may: AttrCurrentState | AttrAccess | AttrQKey},
}

const whileSending = AttrCurrentState | AttrAccess | AttrQKey | AttrAltPath | AttrMigration | AttrRNRTimer

// attrsOf returns the attributes that a type of QP has in a state.
func attrsOf(t QPType, from QPState) QPAttrMask {
	const (
		common    = AttrState | AttrCurrentState | AttrNotifyDrained | AttrPKeyIndex | AttrSendPSN
		connected = AttrAccess | AttrPath | AttrMTU | AttrDestQP | AttrRecvPSN | AttrAltPath | AttrMigration
		reliable  = AttrTimeout | AttrRetries | AttrRNRRetries | AttrRdAtomic | AttrDestRdAtomic | AttrRNRTimer
	)
	attrs := [...]QPAttrMask{SMI: AttrQKey, GSI: AttrQKey, UD: AttrQKey, UC: connected, RC: connected | reliable}[t] | common
	if t == RC || t > GSI && from <= StateInit {
		attrs |= AttrPort
	}
	return attrs
}

func checkMove(t QPType, from, to QPState, set QPAttrMask) error {
	m, ok := moves[[2]QPState{from, to}]
	has := attrsOf(t, from)
	missing, extra := m.need&has&^set, set&^((m.need|m.may|AttrState)&has)
	switch {
	case !ok && to != StateReset && (to != StateError || from == StateReset):
		return cause.Refuse(opModify, syscall.EINVAL,
			"there is no move from %v to %v; a QP goes from RESET through INIT and RTR to RTS", from, to)
	case missing != 0:
		return cause.Refuse(opModify, syscall.EINVAL, "%v to %v needs %v", from, to, missing)
	case extra != 0:
		return cause.Refuse(opModify, syscall.EINVAL, "%v to %v does not take %v", from, to, extra)
	}
	return nil
}

// merge returns the attributes after a change.
func mergeAttr(a QPAttr, change *QPAttr, set QPAttrMask) QPAttr {
	pick(set&AttrState, &a.State, change.State)
	pick(set&AttrAccess, &a.Access, change.Access)
	pick(set&AttrPKeyIndex, &a.PKeyIndex, change.PKeyIndex)
	pick(set&AttrPort, &a.Port, change.Port)
	pick(set&AttrQKey, &a.QKey, change.QKey)
	pick(set&AttrPath, &a.Path, change.Path)
	pick(set&AttrMTU, &a.MTU, change.MTU)
	pick(set&AttrTimeout, &a.Timeout, change.Timeout)
	pick(set&AttrRetries, &a.Retries, change.Retries)
	pick(set&AttrRNRRetries, &a.RNRRetries, change.RNRRetries)
	pick(set&AttrRdAtomic, &a.RdAtomic, change.RdAtomic)
	pick(set&AttrDestRdAtomic, &a.DestRdAtomic, change.DestRdAtomic)
	pick(set&AttrAltPath, &a.Alt, change.Alt)
	pick(set&AttrRNRTimer, &a.RNRTimer, change.RNRTimer)
	pick(set&AttrMigration, &a.Migration, change.Migration)
	pick(set&AttrDestQP, &a.DestQP, change.DestQP)
	pick(set&AttrNotifyDrained, &a.NotifyDrained, change.NotifyDrained)
	return a
}

func pick[T any](chosen QPAttrMask, field *T, value T) {
	if chosen != 0 {
		*field = value
	}
}

// checkValues checks the attributes that the QP would have after a change.
func (qp *QP) checkValues(a *QPAttr, set QPAttrMask) error {
	const maxTimeout, maxRetries = 31, 7
	within := func(what string, n, most int) error { return checkRange(opModify, what, n, 0, most) }
	err := cmp.Or(
		within("pkey_index", int(a.PKeyIndex), fabric.PKeyTableSize-1),
		within("alt_pkey_index", int(a.Alt.PKeyIndex), fabric.PKeyTableSize-1),
		within("timeout", int(a.Timeout), maxTimeout),
		within("alt_timeout", int(a.Alt.Timeout), maxTimeout),
		within("retry_cnt", int(a.Retries), maxRetries),
		within("rnr_retry", int(a.RNRRetries), maxRetries),
		within("min_rnr_timer", int(a.RNRTimer), int(wire.MaxRNRTimer)),
		within("max_rd_atomic", int(a.RdAtomic), MaxRdAtomic),
		within("max_dest_rd_atomic", int(a.DestRdAtomic), MaxRdAtomic),
		within("dest_qp_num", int(a.DestQP), int(ib.MulticastQPN)),
		within("path_mig_state", int(a.Migration), int(Armed)),
	)
	if set&AttrMTU != 0 {
		err = cmp.Or(err, checkRange(opModify, "path_mtu", int(a.MTU), int(ib.MTU256), int(fabric.MTUCap)))
	}
	if set&AttrPort != 0 {
		err = cmp.Or(err, qp.adapter.checkPort(opModify, a.Port))
	}
	if set&AttrPath != 0 {
		err = cmp.Or(err, qp.checkPathOn(a.Port, &a.Path))
	}
	if set&AttrAltPath != 0 {
		err = cmp.Or(err, qp.checkPathOn(a.Alt.Port, &a.Alt.Path))
	}
	if err == nil && a.Migration != Migrated && a.Alt.Port == 0 {
		return cause.Refuse(opModify, syscall.EINVAL, "migration cannot be armed without %v", AttrAltPath)
	}
	return err
}

func (qp *QP) checkPathOn(port ib.PortNum, path *Path) error {
	if path.Port != port {
		return cause.Refuse(opModify, syscall.EINVAL,
			"a path must start at the QP's port: the address vector is for port %d, not port %d", path.Port, port)
	}
	return qp.adapter.checkPath(opModify, path)
}

// Modify applies all of a change or none of it.
func (qp *QP) Modify(change QPAttr, set QPAttrMask) error {
	qp.revokeGrants()
	old, attr := qp.attr, mergeAttr(qp.attr, &change, set)
	if err := checkMove(qp.typ, old.State, attr.State, set); err != nil {
		return err
	}
	if set&AttrCurrentState != 0 && change.CurrentState != old.State {
		return cause.Refuse(opModify, syscall.EINVAL,
			"cur_qp_state must be right: the QP is in state %v, not %v", old.State, change.CurrentState)
	}
	if qp.req.draining && attr.State != StateReset && attr.State != StateError {
		return cause.Refuse(opModify, syscall.EINVAL,
			"the send queue is still draining, and until it has drained the QP may only move to RESET or ERR")
	}
	if err := qp.checkValues(&attr, set); err != nil {
		return err
	}

	switch {
	case attr.State == StateReset:
		qp.noteAbandoned("reset")
		qp.reset()
		return nil
	case attr.State == StateError:
		qp.noteFlush()
		qp.enterError()
		return nil
	case old.State == StateSQE:
		qp.flushSends()
	case old.State == StateRTS && attr.State == StateSQD:
		qp.req.draining = true
		qp.req.forgetHold()
		attr.NotifyDrained = set&AttrNotifyDrained != 0 && change.NotifyDrained
	case old.State < StateRTS:
		qp.discardEarlySends()
	}
	if qp.attr.State == StateError { // the flush overran a CQ
		return nil
	}
	qp.attr = attr
	if set&AttrRecvPSN != 0 {
		qp.resp.expected = change.RecvPSN & ib.MaxPSN
	}
	if set&AttrSendPSN != 0 {
		qp.req.startAt(sequence(change.SendPSN & ib.MaxPSN))
	}
	if old.Migration == Armed && attr.Migration == Migrated {
		qp.migrate()
	}
	qp.Doorbell()
	return nil
}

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
type move struct{ need, may AttrMask }

// moves is the state table for all transports together (IBA 11.2.5.2). Each
// type of QP takes from it only the attributes that it has: see attrsOf. Every
// state may also go to Reset, and all but Reset to Error, with no attributes.
var moves = map[[2]State]move{
	{Reset, Init}: {need: SetPKeyIndex | SetPort | SetAccess | SetQKey},
	{Init, Init}:  {may: SetPKeyIndex | SetPort | SetAccess | SetQKey},
	{Init, RTR}: {
		need: SetPath | SetMTU | SetDestQP | SetRecvPSN | SetDestRdAtomic | SetRNRTimer,
		may:  SetAltPath | SetAccess | SetPKeyIndex | SetQKey,
	},
	{RTR, RTS}: {need: SetSendPSN | SetTimeout | SetRetries | SetRNRRetries | SetRdAtomic, may: whileSending},
	{RTS, RTS}: {may: whileSending},
	{RTS, SQD}: {may: SetNotifyDrained},
	{SQD, RTS}: {may: whileSending},
	{SQD, SQD}: {
		may: whileSending&^SetCurrentState | SetPKeyIndex | SetPort | SetPath |
			SetTimeout | SetRetries | SetRNRRetries | SetRdAtomic | SetDestRdAtomic,
	},
	{SQError, RTS}: {may: SetCurrentState | SetAccess | SetQKey},
}

const whileSending = SetCurrentState | SetAccess | SetQKey | SetAltPath | SetMigration | SetRNRTimer

// attrsOf returns the attributes that a type of QP has in a state.
func attrsOf(t QPType, from State) AttrMask {
	const (
		common    = SetState | SetCurrentState | SetNotifyDrained | SetPKeyIndex | SetSendPSN
		connected = SetAccess | SetPath | SetMTU | SetDestQP | SetRecvPSN | SetAltPath | SetMigration
		reliable  = SetTimeout | SetRetries | SetRNRRetries | SetRdAtomic | SetDestRdAtomic | SetRNRTimer
	)
	attrs := [...]AttrMask{SMI: SetQKey, GSI: SetQKey, UD: SetQKey, UC: connected, RC: connected | reliable}[t] | common
	if t == RC || t > GSI && from <= Init {
		attrs |= SetPort
	}
	return attrs
}

func checkMove(t QPType, from, to State, set AttrMask) error {
	m, ok := moves[[2]State{from, to}]
	has := attrsOf(t, from)
	missing, extra := m.need&has&^set, set&^((m.need|m.may|SetState)&has)
	switch {
	case !ok && to != Reset && (to != Error || from == Reset):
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
func (a Attr) merge(change *Attr, set AttrMask) Attr {
	pick(set&SetState, &a.State, change.State)
	pick(set&SetAccess, &a.Access, change.Access)
	pick(set&SetPKeyIndex, &a.PKeyIndex, change.PKeyIndex)
	pick(set&SetPort, &a.Port, change.Port)
	pick(set&SetQKey, &a.QKey, change.QKey)
	pick(set&SetPath, &a.Path, change.Path)
	pick(set&SetMTU, &a.MTU, change.MTU)
	pick(set&SetTimeout, &a.Timeout, change.Timeout)
	pick(set&SetRetries, &a.Retries, change.Retries)
	pick(set&SetRNRRetries, &a.RNRRetries, change.RNRRetries)
	pick(set&SetRdAtomic, &a.RdAtomic, change.RdAtomic)
	pick(set&SetDestRdAtomic, &a.DestRdAtomic, change.DestRdAtomic)
	pick(set&SetAltPath, &a.Alt, change.Alt)
	pick(set&SetRNRTimer, &a.RNRTimer, change.RNRTimer)
	pick(set&SetMigration, &a.Migration, change.Migration)
	pick(set&SetDestQP, &a.DestQP, change.DestQP)
	pick(set&SetNotifyDrained, &a.NotifyDrained, change.NotifyDrained)
	return a
}

func pick[T any](chosen AttrMask, field *T, value T) {
	if chosen != 0 {
		*field = value
	}
}

// checkValues checks the attributes that the QP would have after a change.
func (qp *QP) checkValues(a *Attr, set AttrMask) error {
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
	if set&SetMTU != 0 {
		err = cmp.Or(err, checkRange(opModify, "path_mtu", int(a.MTU), int(ib.MTU256), int(fabric.MTUCap)))
	}
	if set&SetPort != 0 {
		err = cmp.Or(err, qp.adapter.checkPort(opModify, a.Port))
	}
	if set&SetPath != 0 {
		err = cmp.Or(err, qp.checkPathOn(a.Port, &a.Path))
	}
	if set&SetAltPath != 0 {
		err = cmp.Or(err, qp.checkPathOn(a.Alt.Port, &a.Alt.Path))
	}
	if err == nil && a.Migration != Migrated && a.Alt.Port == 0 {
		return cause.Refuse(opModify, syscall.EINVAL, "migration cannot be armed without %v", SetAltPath)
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
func (qp *QP) Modify(change Attr, set AttrMask) error {
	qp.revokeGrants()
	old, attr := qp.attr, qp.attr.merge(&change, set)
	if err := checkMove(qp.typ, old.State, attr.State, set); err != nil {
		return err
	}
	if set&SetCurrentState != 0 && change.CurrentState != old.State {
		return cause.Refuse(opModify, syscall.EINVAL,
			"cur_qp_state must be right: the QP is in state %v, not %v", old.State, change.CurrentState)
	}
	if qp.req.draining && attr.State != Reset && attr.State != Error {
		return cause.Refuse(opModify, syscall.EINVAL,
			"the send queue is still draining, and until it has drained the QP may only move to RESET or ERR")
	}
	if err := qp.checkValues(&attr, set); err != nil {
		return err
	}

	switch {
	case attr.State == Reset:
		qp.noteAbandoned("reset")
		qp.reset()
		return nil
	case attr.State == Error:
		qp.noteFlush()
		qp.enterError()
		return nil
	case old.State == SQError:
		qp.flushSends()
	case old.State == RTS && attr.State == SQD:
		qp.req.draining = true
		qp.req.forgetHold()
		attr.NotifyDrained = set&SetNotifyDrained != 0 && change.NotifyDrained
	case old.State < RTS:
		qp.discardEarlySends()
	}
	if qp.attr.State == Error { // the flush overran a CQ
		return nil
	}
	qp.attr = attr
	if set&SetRecvPSN != 0 {
		qp.resp.expected = change.RecvPSN & ib.MaxPSN
	}
	if set&SetSendPSN != 0 {
		qp.req.startAt(sequence(change.SendPSN & ib.MaxPSN))
	}
	if old.Migration == Armed && attr.Migration == Migrated {
		qp.migrate()
	}
	qp.Doorbell()
	return nil
}

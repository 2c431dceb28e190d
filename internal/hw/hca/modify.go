package hca

// This file is the QP state machine, as ibv_modify_qp drives it.

import (
	"cmp"
	"syscall"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/ib"
)

const opModify = "modify QP"

// transition has the attributes that must, and that may, be given with a change of state.
type transition struct{ required, optional ib.QPAttrMask }

// transitions is the state table for all transports together (IBA 11.2.5.2), like qp_state_table
// in Linux. Each type of QP takes from it only the attributes that it has: see attrsOf. Every
// state may also go to Reset, and all but Reset to Error, with no attributes.
var transitions = map[[2]ib.QPState]transition{
	{ib.StateReset, ib.StateInit}: {required: ib.AttrPKeyIndex | ib.AttrPort | ib.AttrAccess | ib.AttrQKey},
	{ib.StateInit, ib.StateInit}:  {optional: ib.AttrPKeyIndex | ib.AttrPort | ib.AttrAccess | ib.AttrQKey},
	{ib.StateInit, ib.StateRTR}: {
		required: ib.AttrPath | ib.AttrMTU | ib.AttrDestQP | ib.AttrRecvPSN |
			ib.AttrDestRdAtomic | ib.AttrRNRTimer,
		optional: ib.AttrAltPath | ib.AttrAccess | ib.AttrPKeyIndex | ib.AttrQKey,
	},
	{ib.StateRTR, ib.StateRTS}: {
		required: ib.AttrSendPSN | ib.AttrTimeout | ib.AttrRetries | ib.AttrRNRRetries | ib.AttrRdAtomic,
		optional: whileSending,
	},
	{ib.StateRTS, ib.StateRTS}: {optional: whileSending},
	{ib.StateRTS, ib.StateSQD}: {optional: ib.AttrNotifyDrained},
	{ib.StateSQD, ib.StateRTS}: {optional: whileSending},
	{ib.StateSQD, ib.StateSQD}: {
		optional: whileSending&^ib.AttrCurrentState | ib.AttrPKeyIndex | ib.AttrPort | ib.AttrPath |
			ib.AttrTimeout | ib.AttrRetries | ib.AttrRNRRetries | ib.AttrRdAtomic | ib.AttrDestRdAtomic,
	},
	{ib.StateSQE, ib.StateRTS}: {optional: ib.AttrCurrentState | ib.AttrAccess | ib.AttrQKey},
}

// whileSending is the attributes that may change on any move to RTS but the one from SQE.
const whileSending = ib.AttrCurrentState | ib.AttrAccess | ib.AttrQKey |
	ib.AttrAltPath | ib.AttrMigration | ib.AttrRNRTimer

// attrsOf returns the attributes that a type of QP has in a state.
func attrsOf(t ib.QPType, from ib.QPState) ib.QPAttrMask {
	const (
		common = ib.AttrState | ib.AttrCurrentState | ib.AttrNotifyDrained |
			ib.AttrPKeyIndex | ib.AttrSendPSN
		connected = ib.AttrAccess | ib.AttrPath | ib.AttrMTU | ib.AttrDestQP | ib.AttrRecvPSN |
			ib.AttrAltPath | ib.AttrMigration
		reliable = ib.AttrTimeout | ib.AttrRetries | ib.AttrRNRRetries | ib.AttrRNRTimer |
			ib.AttrRdAtomic | ib.AttrDestRdAtomic
	)
	attrs := common
	switch t {
	case ib.RC:
		attrs |= connected | reliable | ib.AttrPort
	case ib.UC:
		attrs |= connected
	default:
		attrs |= ib.AttrQKey
	}
	if !isSpecial(t) && from <= ib.StateInit {
		attrs |= ib.AttrPort
	}
	return attrs
}

// checkTransition checks that a change of state exists, and that the right attributes come with
// it.
func checkTransition(t ib.QPType, from, to ib.QPState, set ib.QPAttrMask) error {
	row, inTable := transitions[[2]ib.QPState{from, to}]
	alwaysAllowed := to == ib.StateReset || to == ib.StateError && from != ib.StateReset
	has := attrsOf(t, from)
	missing := row.required & has &^ set
	extra := set &^ ((row.required | row.optional | ib.AttrState) & has)
	switch {
	case !inTable && !alwaysAllowed:
		return cause.Refuse(opModify, syscall.EINVAL,
			"there is no move from %v to %v; a QP goes from RESET through INIT and RTR to RTS", from, to)
	case missing != 0:
		return cause.Refuse(opModify, syscall.EINVAL, "%v to %v needs %v", from, to, missing)
	case extra != 0:
		return cause.Refuse(opModify, syscall.EINVAL, "%v to %v does not take %v", from, to, extra)
	}
	return nil
}

// mergeAttr returns the attributes after a change.
func mergeAttr(a ib.QPAttr, change *ib.QPAttr, set ib.QPAttrMask) ib.QPAttr {
	setIf(set&ib.AttrState, &a.State, change.State)
	setIf(set&ib.AttrAccess, &a.Access, change.Access)
	setIf(set&ib.AttrPKeyIndex, &a.PKeyIndex, change.PKeyIndex)
	setIf(set&ib.AttrPort, &a.Port, change.Port)
	setIf(set&ib.AttrQKey, &a.QKey, change.QKey)
	setIf(set&ib.AttrPath, &a.Path, change.Path)
	setIf(set&ib.AttrMTU, &a.MTU, change.MTU)
	setIf(set&ib.AttrTimeout, &a.Timeout, change.Timeout)
	setIf(set&ib.AttrRetries, &a.Retries, change.Retries)
	setIf(set&ib.AttrRNRRetries, &a.RNRRetries, change.RNRRetries)
	setIf(set&ib.AttrRdAtomic, &a.RdAtomic, change.RdAtomic)
	setIf(set&ib.AttrDestRdAtomic, &a.DestRdAtomic, change.DestRdAtomic)
	setIf(set&ib.AttrAltPath, &a.Alt, change.Alt)
	setIf(set&ib.AttrRNRTimer, &a.RNRTimer, change.RNRTimer)
	setIf(set&ib.AttrMigration, &a.Migration, change.Migration)
	setIf(set&ib.AttrDestQP, &a.DestQP, change.DestQP)
	setIf(set&ib.AttrNotifyDrained, &a.NotifyDrained, change.NotifyDrained)
	return a
}

// setIf sets a field if its bit of the attribute mask is set.
func setIf[T any](bit ib.QPAttrMask, field *T, value T) {
	if bit != 0 {
		*field = value
	}
}

// checkValues checks the attributes that the QP would have after a change.
func (qp *QP) checkValues(a *ib.QPAttr, set ib.QPAttrMask) error {
	const maxTimeout, maxRetries = 31, 7
	within := func(what string, n, most int) error { return checkRange(opModify, what, n, 0, most) }
	err := cmp.Or(
		within("pkey_index", int(a.PKeyIndex), qp.adapter.Node.NumPKeys()-1),
		within("alt_pkey_index", int(a.Alt.PKeyIndex), qp.adapter.Node.NumPKeys()-1),
		within("timeout", int(a.Timeout), maxTimeout),
		within("alt_timeout", int(a.Alt.Timeout), maxTimeout),
		within("retry_cnt", int(a.Retries), maxRetries),
		within("rnr_retry", int(a.RNRRetries), maxRetries),
		within("min_rnr_timer", int(a.RNRTimer), int(ib.MaxRNRTimer)),
		qp.checkRdAtomic(a),
		within("dest_qp_num", int(a.DestQP), int(ib.MulticastQPN)),
		within("path_mig_state", int(a.Migration), int(ib.Armed)),
	)
	if err != nil {
		return err
	}
	return qp.checkAddressing(a, set)
}

// checkRdAtomic checks the numbers of outstanding reads and atomics against the adapter's limits.
func (qp *QP) checkRdAtomic(a *ib.QPAttr) error {
	limits := qp.adapter.limitsFor(&qp.config)
	asRequester := limit{"max_qp_init_rd_atom", limits.RdAtomic}
	asResponder := limit{"max_qp_rd_atom", limits.DestRdAtomic}
	return cmp.Or(
		qp.adapter.checkLimit(opModify, "max_rd_atomic", int(a.RdAtomic), 0, asRequester),
		qp.adapter.checkLimit(opModify, "max_dest_rd_atomic", int(a.DestRdAtomic), 0, asResponder),
	)
}

// checkAddressing checks the MTU, the port and the paths that a change sets.
func (qp *QP) checkAddressing(a *ib.QPAttr, set ib.QPAttrMask) error {
	if set&ib.AttrMTU != 0 {
		if err := checkRange(opModify, "path_mtu", int(a.MTU), int(ib.MTU256), int(ib.MTU4096)); err != nil {
			return err
		}
	}
	if set&ib.AttrPort != 0 {
		if err := qp.adapter.checkPort(opModify, a.Port); err != nil {
			return err
		}
	}
	if set&ib.AttrPath != 0 {
		if err := qp.checkPathOn(a.Port, &a.Path); err != nil {
			return err
		}
	}
	if set&ib.AttrAltPath != 0 {
		if err := qp.checkPathOn(a.Alt.Port, &a.Alt.Path); err != nil {
			return err
		}
	}
	if a.Migration != ib.Migrated && a.Alt.Port == 0 {
		return cause.Refuse(opModify, syscall.EINVAL, "migration cannot be armed without %v", ib.AttrAltPath)
	}
	return nil
}

func (qp *QP) checkPathOn(port ib.PortNum, path *ib.Path) error {
	if path.Port != port {
		return cause.Refuse(opModify, syscall.EINVAL,
			"a path must start at the QP's port: the address vector is for port %d, not port %d",
			path.Port, port)
	}
	return qp.adapter.checkPath(opModify, path)
}

// checkChange checks a change that would leave the QP with attr. current is its cur_qp_state.
func (qp *QP) checkChange(attr *ib.QPAttr, set ib.QPAttrMask, current ib.QPState) error {
	if err := checkTransition(qp.typ, qp.attr.State, attr.State, set); err != nil {
		return err
	}
	if set&ib.AttrCurrentState != 0 && current != qp.attr.State {
		return cause.Refuse(opModify, syscall.EINVAL,
			"cur_qp_state must be right: the QP is in state %v, not %v", qp.attr.State, current)
	}
	if qp.req.draining && attr.State != ib.StateReset && attr.State != ib.StateError {
		return cause.Refuse(opModify, syscall.EINVAL,
			"the send queue is still draining, and until it has drained the QP may only move to RESET or ERR")
	}
	return qp.checkValues(attr, set)
}

// Modify changes the QP's state and the attributes that are in set. It applies all of the change
// or none of it.
func (qp *QP) Modify(change ib.QPAttr, set ib.QPAttrMask) error {
	qp.revokeGrants()
	old := qp.attr
	attr := mergeAttr(old, &change, set)
	if err := qp.checkChange(&attr, set, change.CurrentState); err != nil {
		return err
	}
	switch {
	case attr.State == ib.StateReset:
		qp.noteAbandoned("reset")
		qp.reset()
		return nil
	case attr.State == ib.StateError:
		qp.noteFlush()
		qp.enterError()
		return nil
	case old.State == ib.StateSQE:
		qp.flushSends()
	case old.State == ib.StateRTS && attr.State == ib.StateSQD:
		qp.req.draining = true
		qp.req.forgetHold()
		attr.NotifyDrained = set&ib.AttrNotifyDrained != 0 && change.NotifyDrained
	case old.State < ib.StateRTS:
		qp.discardEarlySends()
	}
	if qp.attr.State == ib.StateError { // the flush overran a CQ
		return nil
	}
	qp.attr = attr
	qp.noteModify(set)
	if set&ib.AttrRecvPSN != 0 {
		qp.resp.expected = change.RecvPSN & ib.MaxPSN
	}
	if set&ib.AttrSendPSN != 0 {
		qp.req.startAt(extendedPSN(change.SendPSN & ib.MaxPSN))
		qp.chooseWindow()
	}
	if old.Migration == ib.Armed && attr.Migration == ib.Migrated {
		qp.migrate()
	}
	qp.Doorbell()
	return nil
}

// Query returns the attributes, with the PSNs that come next.
func (qp *QP) Query() ib.QPAttr {
	qp.revokeGrants()
	qp.startHeld()
	attr := qp.attr
	attr.CurrentState = attr.State
	attr.Draining = qp.req.draining
	attr.SendPSN = qp.req.end.psn()
	attr.RecvPSN = qp.resp.expected
	return attr
}

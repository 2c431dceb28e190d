package hca

import (
	"cmp"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/loop"
	"github.com/verbena-ib/verbena/internal/wire"
)

// QPConfig describes a queue pair.
type QPConfig struct {
	Type           ib.QPType
	PD             PD
	SendCQ, RecvCQ *CQ
	SRQ            *SRQ // if set, the QP has no receive queue of its own
	Caps           ib.QPCaps
	SignalAll      bool       // every send request gets a completion (sq_sig_all)
	Port           ib.PortNum // only for SMI and GSI
	Owner          string     // names the QP's user in causes
	Internal       bool       // it belongs to the stack itself, as QP1 does, and not to a program
	OnEvent        ib.EventHandler
	Program        *Program // nil unless the QP is sanitized
}

// QP is a queue pair: a send queue that its requester works through, and a receive queue that its
// responder fills.
type QP struct {
	Sends SendQueue
	Recvs RecvQueue // the SRQ's, if it has one
	// OnDestroy is called at the start of Destroy. It may be set at any time.
	OnDestroy func()
	// Continue, if set, is called in place of Doorbell when a send queue that has yielded may go on.
	// It must ring the doorbell, unless a grantee has taken the work over.
	Continue func()

	adapter   *Adapter
	config    QPConfig
	num       ib.QPN
	typ       ib.QPType
	transport wire.Transport
	pd        PD
	attr      ib.QPAttr
	sends     SendQueue    // what the requester works from: Sends, or sanitized
	sanitized *sanitizedQP // nil unless it is a Program's
	req       requester
	resp      responder
	failure   error    // the first since it was reset
	groups    []ib.GID // the multicast groups that it is attached to

	outbound *Grant        // the grant of its send queue, or nil
	inbound  []*Grant      // those of the send queues that lead to it; only a UD QP has several
	local    *localGrantee // made on first use

	timer      *loop.Timer   // for an ACK, an RNR wait, or the next poll for receives to flush
	pollsRecvs bool          // see Storage.Silent
	pollEvery  time.Duration // 0 until the first flush of receives
	scheduled  bool          // its doorbell has rung, and its task has not run yet
	running    bool          // runSends is on the stack
	yielded    bool          // it will ring its own doorbell when the Loop comes back to it
}

func (c *QPConfig) check(op string, a *Adapter) error {
	if c.Type > ib.UD {
		return cause.Refuse(op, syscall.EOPNOTSUPP, "the QP types are RC, UC and UD")
	}
	if c.SRQ != nil {
		c.Caps.RecvWRs, c.Caps.RecvSGEs = 0, 0
	}
	limits := a.limitsFor(c)
	wrs := limit{"max_qp_wr", limits.WRs}
	sges := limit{"max_sge", limits.SGEs}
	return cmp.Or(
		a.checkLimit(op, "max_send_wr", c.Caps.SendWRs, 0, wrs),
		a.checkLimit(op, "max_recv_wr", c.Caps.RecvWRs, 0, wrs),
		a.checkLimit(op, "max_send_sge", c.Caps.SendSGEs, 0, sges),
		a.checkLimit(op, "max_recv_sge", c.Caps.RecvSGEs, 0, sges),
		a.checkLimit(op, "max_inline_data", c.Caps.Inline, 0, limit{"max_inline_data", limits.Inline}),
	)
}

// NewQP makes a queue pair in state Reset.
func (a *Adapter) NewQP(storage Storage, config QPConfig) (*QP, error) {
	const op = "create QP"
	if err := config.check(op, a); err != nil {
		return nil, err
	}
	qp := &QP{
		adapter: a, config: config, typ: config.Type, transport: transportOf(config.Type),
		pd: config.PD, pollsRecvs: storage.Silent(),
	}
	if isSpecial(config.Type) {
		qp.num = ib.QPN(config.Type) // these types' values are their QP numbers
		if err := a.checkPort(op, config.Port); err != nil {
			return nil, err
		}
		if a.qps[qp.address()] != nil {
			return nil, cause.Refuse(op, syscall.EBUSY,
				"port %d of %v already has a QP%d", config.Port, a, qp.num)
		}
	}
	if err := qp.makeQueues(storage); err != nil {
		return nil, err
	}
	if !isSpecial(config.Type) {
		qp.num = ib.QPN(a.ids.next(&a.ids.qp, func(n uint32) bool { return a.QP(ib.QPN(n)) != nil }))
		a.ids.qps[qp.num] = qp
	}
	qp.attr.Port = config.Port
	qp.timer = a.net.NewTimer(qp.timeout)
	a.qps[qp.address()] = qp
	return qp, nil
}

// isSpecial reports whether the type is that of QP0 or QP1.
func isSpecial(t ib.QPType) bool { return t == ib.SMI || t == ib.GSI }

func transportOf(t ib.QPType) wire.Transport {
	switch t {
	case ib.RC:
		return wire.RC
	case ib.UC:
		return wire.UC
	default:
		return wire.UD
	}
}

// makeQueues makes the QP's queues, and puts the sizes that they got in its Caps. Those are
// rounded up, but never past the adapter's limits.
func (qp *QP) makeQueues(storage Storage) (err error) {
	caps := &qp.config.Caps
	limits := qp.adapter.limitsFor(&qp.config)
	// An entry's room holds either SGEs or inline data, so each gets all of it.
	const sgeSize = 16
	room := max(caps.SendSGEs, 1, (caps.Inline+sgeSize-1)/sgeSize)
	caps.SendSGEs = min(room, limits.SGEs)
	caps.Inline = min(room*sgeSize, limits.Inline)
	if err := qp.makeSendQueue(storage, limits.WRs); err != nil {
		return err
	}
	if srq := qp.config.SRQ; srq != nil {
		qp.Recvs = srq.Queue
		return nil
	}
	caps.RecvSGEs = max(caps.RecvSGEs, 1)
	qp.Recvs, err = storage.NewRecvQueue(caps.RecvWRs, caps.RecvSGEs)
	if err != nil {
		qp.Sends.Close()
		return err
	}
	caps.RecvWRs = min(qp.Recvs.Cap(), limits.WRs)
	return nil
}

func (qp *QP) makeSendQueue(storage Storage, maxWRs int) (err error) {
	caps := &qp.config.Caps
	if qp.config.Program != nil {
		return qp.makeSanitizedQueue(storage)
	}
	qp.Sends, err = storage.NewSendQueue(caps.SendWRs, caps.SendSGEs, caps.Inline)
	if err != nil {
		return err
	}
	qp.sends = qp.Sends
	caps.SendWRs = min(qp.Sends.Cap(), maxWRs)
	return nil
}

func (qp *QP) address() qpAddress { return addressOf(qp.num, qp.config.Port) }

// Destroy ends the QP. Its outstanding requests never complete.
func (qp *QP) Destroy() {
	if qp.OnDestroy != nil {
		qp.OnDestroy()
	}
	qp.revokeGrants()
	qp.noteAbandoned("destroyed")
	for _, gid := range qp.Groups() {
		_ = qp.Detach(gid) // it is attached
	}
	qp.reset()
	delete(qp.adapter.qps, qp.address())
	if all := qp.adapter.ids.qps; all[qp.num] == qp {
		delete(all, qp.num)
	}
	qp.Sends.Close()
	if qp.config.SRQ == nil {
		qp.Recvs.Close()
	}
	qp.Sends, qp.Recvs, qp.sends = nil, nil, nil
}

func (qp *QP) destroyed() bool { return qp.Sends == nil }

// Num returns the QP's number.
func (qp *QP) Num() ib.QPN { return qp.num }

// Config returns what the QP was made with, and the sizes that it got.
func (qp *QP) Config() QPConfig { return qp.config }

// Transport returns the transport service of the QP's packets, which is UD for QP0 and QP1.
func (qp *QP) Transport() wire.Transport { return qp.transport }

// State returns the QP's state.
func (qp *QP) State() ib.QPState { return qp.attr.State }

// Failure returns the cause of the QP's first error since it was reset, or "" if it has had none.
func (qp *QP) Failure() string {
	if qp.failure == nil {
		return ""
	}
	return qp.failure.Error()
}

func (qp *QP) String() string {
	return fmt.Sprintf("QP %v (%v, %s)", qp.num, qp.adapter, qp.config.Owner)
}

func (qp *QP) port() *fabric.Port { return qp.adapter.Node.Port(qp.attr.Port) }

func (qp *QP) causef(format string, args ...any) { qp.adapter.net.Causes.Addf(format, args...) }

// initHeaders sets h to the headers that all of the QP's packets start from. A datagram's address
// is filled in later.
func (qp *QP) initHeaders(h *wire.Headers) {
	port := qp.port()
	*h = wire.Headers{BTH: wire.BTH{
		Transport: qp.transport, DestQP: qp.attr.DestQP, PKey: port.PKey(qp.attr.PKeyIndex),
		Migrated: qp.attr.Migration == ib.Migrated,
	}}
	setRouteHeaders(h, &qp.attr.Path, port)
}

// Doorbell tells the QP that requests have been posted. It looks at its queues before the Loop is
// released.
func (qp *QP) Doorbell() {
	if !qp.scheduled {
		qp.scheduled = true
		qp.adapter.timeSlice.doorbells++
		qp.adapter.net.Defer((*qpTask)(qp))
	}
}

// qpTask is the loop.Task that answers a QP's doorbell.
type qpTask QP

func (t *qpTask) Run() {
	qp := (*QP)(t)
	qp.revokeOutbound()
	qp.scheduled = false
	if !qp.destroyed() {
		qp.runQueues()
		qp.admitBacklog()
	}
	qp.adapter.timeSlice.doorbellAnswered()
}

// runQueues does with the posted requests what the QP's state calls for.
func (qp *QP) runQueues() {
	switch qp.attr.State {
	case ib.StateReset, ib.StateInit, ib.StateRTR:
		qp.discardEarlySends()
	case ib.StateRTS, ib.StateSQD:
		qp.runSends()
	case ib.StateSQE:
		qp.flushSends()
	case ib.StateError:
		qp.flushSends()
		qp.flushRecvs()
	}
}

func (qp *QP) timeout() {
	if qp.attr.State == ib.StateError {
		qp.flushRecvs()
	} else {
		qp.sendTimeout()
	}
}

// complete adds a completion to one of the QP's CQs.
func (qp *QP) complete(cq *CQ, wc *ib.WC, solicited bool) {
	wc.QP, wc.Port = qp.num, qp.attr.Port
	if qp.withhold(cq, wc, solicited) {
		return
	}
	if wc.Status != ib.WCSuccess {
		qp.countErrorCompletion(wc)
	}
	if qp.sanitized != nil {
		qp.prepareCompletion(cq, wc)
	}
	if !cq.push(wc, solicited) {
		qp.fatal("its CQ overran, so its completions are lost")
	}
}

// fatal moves the QP to the error state for a reason that no completion reports, and raises the
// event.
func (qp *QP) fatal(why string) {
	if qp.attr.State != ib.StateError {
		qp.causef("%v failed: %s", qp, why)
		qp.failure = cmp.Or(qp.failure, errors.New(why))
		qp.enterError()
		qp.config.OnEvent.Raise(ib.EventQPFatal)
	}
}

// FailReceive puts the QP in the error state for a receive that a grantee has completed with a local
// protection error. It may be called in the middle of the adapter's work.
func (qp *QP) FailReceive(why error) {
	net := qp.adapter.net
	net.Causes.Logf(true, "a receive on %v failed with %v: %v", qp, ib.WCLocalProtectionErr, why)
	qp.failure = cmp.Or(qp.failure, why)
	qp.count(ib.RespCQEError)
	net.Defer(loop.Func(func() {
		if qp.adapter.QP(qp.num) == qp {
			qp.enterError()
		}
	}))
}

// enterError stops the QP at once. The flush follows as deferred work, since
// the QP may be in the middle of sending.
func (qp *QP) enterError() {
	if qp.attr.State == ib.StateError {
		return
	}
	qp.attr.State = ib.StateError
	qp.revokeGrants()
	qp.timer.Stop()
	qp.pollEvery = 0
	qp.Doorbell()
}

// reset empties the queues and forgets the attributes.
func (qp *QP) reset() {
	qp.timer.Stop()
	qp.discardSends()
	qp.req.executed.cancel()
	if qp.config.SRQ == nil {
		for n, _ := qp.Recvs.Len(); n > 0; n-- {
			qp.Recvs.Take(&qp.resp.recv)
			qp.noteRecvTaken()
		}
	}
	qp.chargeWindow(0)
	qp.attr = ib.QPAttr{Port: qp.config.Port}
	qp.req = requester{}
	qp.resp = responder{}
	qp.failure = nil
}

// discardEarlySends discards the send requests of a QP that has not reached RTS.
func (qp *QP) discardEarlySends() {
	if qp.discardSends() > 0 {
		qp.adapter.net.Causes.Logf(true,
			"%v discarded a send request that was posted in state %v: a QP takes none before RTS",
			qp, qp.attr.State)
	}
}

// discardSends empties the send queue without completions, and returns how many requests it had.
func (qp *QP) discardSends() int {
	n, _ := qp.sends.Len()
	for range n {
		qp.sends.Pop()
	}
	if qp.sanitized != nil {
		qp.reclaimAll()
	}
	return n
}

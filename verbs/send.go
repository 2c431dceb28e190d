package verbs

import (
	"encoding/binary"
	"slices"
	"syscall"

	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/ib"
)

const opPostSend = "post a send"

// Op is the operation of a send request.
type Op uint8

// These are the operations. RC has all of them, UC the first four, and UD the first two.
// An atomic puts the target's old value in its one span of 8 bytes, in the machine's byte
// order. Its target must be aligned to 8 bytes.
const (
	OpSend           Op = iota // sends a message, which takes a receive at the peer
	OpSendImm                  // is OpSend with immediate data
	OpWrite                    // is an RDMA write to Remote
	OpWriteImm                 // is OpWrite with immediate data, which takes a receive at the peer
	OpRead                     // is an RDMA read from Remote
	OpCompareSwap              // atomically stores Swap at Remote, if the value there is Compare
	OpFetchAdd                 // atomically adds Add to the value at Remote
	OpBind                     // binds Window to the request's one span
	OpInvalidate               // invalidates the local window whose key is Remote.Key
	OpSendInvalidate           // is OpSend that also invalidates the peer's key Remote.Key
)

func (op Op) internal() ib.WROpcode {
	return [...]ib.WROpcode{
		OpSend:           ib.OpSend,
		OpSendImm:        ib.OpSendImm,
		OpWrite:          ib.OpWrite,
		OpWriteImm:       ib.OpWriteImm,
		OpRead:           ib.OpRead,
		OpCompareSwap:    ib.OpCompareSwap,
		OpFetchAdd:       ib.OpFetchAdd,
		OpBind:           ib.OpBind,
		OpInvalidate:     ib.OpLocalInvalidate,
		OpSendInvalidate: ib.OpSendInvalidate,
	}[op]
}

func (op Op) isAtomic() bool { return op == OpCompareSwap || op == OpFetchAdd }

func (op Op) isSendOrWrite() bool { return op <= OpWriteImm || op == OpSendInvalidate }

func (t Transport) supports(op Op) bool {
	switch t {
	case UD:
		return op <= OpSendImm
	case UC:
		return op <= OpWriteImm
	default:
		return op <= OpSendInvalidate
	}
}

// Send is a work request for a send queue (an ibv_send_wr). An operation ignores the fields
// that it does not need.
type Send struct {
	ID    uint64 // comes back in the completion
	Op    Op
	Spans []Span // the data to send, or where the result of a read or an atomic goes

	Remote        Remote      // the target of an RDMA or atomic operation, or the key to invalidate
	Imm           uint32      // the immediate data, which travels in network order
	Compare, Swap uint64      // the operands of OpCompareSwap
	Add           uint64      // the operand of OpFetchAdd
	To            Destination // where a UD QP sends the datagram
	Window        *Window     // the window that OpBind binds
	Rights        Access      // the remote rights that OpBind gives the window

	// Unsignaled suppresses the completion, unless the request fails. The request holds its
	// place in the queue until a later one has completed.
	Unsignaled bool
	// Inline copies the data during the post. It must fit in QPConfig.Inline bytes.
	Inline bool
	// Fence has the request wait for the RDMA reads and atomics before it.
	Fence bool
	// Solicited sets the message's solicited event bit.
	Solicited bool
}

func (s *Send) flags() ib.SendFlags {
	var flags ib.SendFlags
	if !s.Unsignaled {
		flags |= ib.SendSignaled
	}
	if s.Inline {
		flags |= ib.SendInline
	}
	if s.Fence {
		flags |= ib.SendFence
	}
	if s.Solicited {
		flags |= ib.SendSolicited
	}
	return flags
}

// Destination is where a datagram goes.
type Destination struct {
	AH   *AH  // the path to the peer's port
	QP   QPN  // the peer's QP
	QKey QKey // the Q_Key of that QP
}

// PostSend posts send requests in order. If one is refused, those before it stay posted, and
// [Error.Posted] counts them. It does not allocate.
func (qp *QP) PostSend(requests ...Send) error {
	if qp.isZero() {
		return failed(opPostSend, backend.ZeroValue("QP"))
	}
	qp.sendLock.Lock()
	defer qp.sendLock.Unlock()
	if err := qp.o.usable(); err != nil {
		return failed(opPostSend, err)
	}
	if qp.state < StateRTS {
		return qp.o.device.failed(opPostSend, invalid("%s is in state %v, and not connected", qp.o.name, qp.state))
	}
	valid, refusal := qp.convertSends(requests)
	posted := len(valid)
	if posted > 0 {
		if n, err := qp.back.PostSend(valid); err != nil {
			posted = n
			refusal = err
		}
	}
	for i := range posted {
		qp.unsignaled = unsignaledAfter(qp.unsignaled, &requests[i])
	}
	return qp.o.device.failedAfter(posted, opPostSend, refusal)
}

// unsignaledAfter returns the length of a run of unsignalled requests after one more request.
func unsignaledAfter(run int, s *Send) int {
	if s.Unsignaled {
		return run + 1
	}
	return 0
}

// convertSends converts the requests up to the first that is wrong, and says what is wrong
// with it.
func (qp *QP) convertSends(requests []Send) (valid []backend.Send, err error) {
	qp.scratch = slices.Grow(qp.scratch[:0], len(requests))[:len(requests)]
	unsignaled := qp.unsignaled
	for i := range requests {
		s := &requests[i]
		if !qp.config.Transport.supports(s.Op) {
			return qp.scratch[:i], invalid("a %v QP has no operation %d", qp.config.Transport, s.Op)
		}
		// A software adapter would accept this, but hardware would not.
		if unsignaled >= qp.config.SendDepth {
			return qp.scratch[:i], refuse(syscall.ENOMEM,
				"the queue is full of unsignalled requests, which only a signalled one frees")
		}
		if err := qp.convertSend(&qp.scratch[i], s); err != nil {
			return qp.scratch[:i], err
		}
		unsignaled = unsignaledAfter(unsignaled, s)
	}
	return qp.scratch, nil
}

// convertSend checks a request and fills in wr, whose slices it reuses.
func (qp *QP) convertSend(wr *backend.Send, s *Send) (err error) {
	wr.ID = ib.WRID(s.ID)
	wr.Op = s.Op.internal()
	wr.Flags = s.flags()
	wr.RemoteAddr = ib.Addr(s.Remote.Addr)
	wr.RKey = ib.Key(s.Remote.Key)
	binary.BigEndian.PutUint32(wr.Imm[:], s.Imm)
	wr.Inline = wr.Inline[:0]
	wr.SGEs, err = appendSGEs(wr.SGEs[:0], s.Spans, qp.o.device, qp.config.Spans)
	if err != nil {
		return err
	}
	if s.Inline {
		if err := qp.copyInline(wr, s); err != nil {
			return err
		}
	}
	switch {
	case s.Op == OpBind:
		return qp.convertBind(wr, s)
	case s.Op.isAtomic():
		return convertAtomic(wr, s)
	case qp.config.Transport == UD:
		return qp.convertDestination(wr, &s.To)
	}
	return nil
}

func (qp *QP) copyInline(wr *backend.Send, s *Send) error {
	if !s.Op.isSendOrWrite() {
		return invalid("only sends and writes can be inline")
	}
	for _, span := range s.Spans {
		if span.Len > qp.config.Inline-len(wr.Inline) {
			return invalid("the QP takes at most %d bytes inline", qp.config.Inline)
		}
		wr.Inline = append(wr.Inline, span.Region.memory[span.Offset:][:span.Len]...)
	}
	return nil
}

func convertAtomic(wr *backend.Send, s *Send) error {
	const operandSize = 8
	if len(wr.SGEs) != 1 || wr.SGEs[0].Len != operandSize {
		return invalid("an atomic needs one span of 8 bytes")
	}
	wr.CompareAdd = s.Compare
	wr.Swap = s.Swap
	if s.Op == OpFetchAdd {
		wr.CompareAdd = s.Add
	}
	return nil
}

func (qp *QP) convertDestination(wr *backend.Send, to *Destination) error {
	if to.AH == nil {
		return invalid("a datagram needs an address handle")
	}
	if err := to.AH.o.usableOn(qp.o.device); err != nil {
		return err
	}
	wr.AH = to.AH.o.back
	wr.To.QPN = ib.QPN(to.QP)
	wr.To.QKey = ib.QKey(to.QKey)
	return nil
}

// convertBind turns the request's span into a window's binding, under the window's next key.
func (qp *QP) convertBind(wr *backend.Send, s *Send) error {
	w := s.Window
	hasOneSpan := len(s.Spans) == 1 && len(wr.SGEs) == 1 // an empty span gives no SGE
	if w == nil || !hasOneSpan || s.Rights&^remoteRights != 0 {
		return invalid("a bind needs a window, one span and remote rights")
	}
	if err := w.o.usableOn(qp.o.device); err != nil {
		return err
	}
	oldKey := ib.Key(w.key.Load())
	target := wr.SGEs[0]
	wr.SGEs = wr.SGEs[:0]
	wr.RKey = nextKey(oldKey)
	wr.Window = w.o.back
	wr.Region = s.Spans[0].Region.o.back
	wr.Bind = ib.WindowBinding{
		Window: oldKey,
		Region: target.LKey,
		Addr:   target.Addr,
		Len:    uint64(target.Len),
		Access: ib.Access(s.Rights),
	}
	w.key.Store(uint32(wr.RKey))
	w.addr.Store(uint64(target.Addr))
	return nil
}

// nextKey steps the low byte of a key, which is the program's to choose, as ibv_inc_rkey does.
func nextKey(key ib.Key) ib.Key {
	const tagMask = 0xff
	return key&^tagMask | (key+1)&tagMask
}

package hca

// This file has the completions of a sanitized QP.

import (
	"encoding/binary"
	"fmt"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/sanitizer"
)

// checkCompletedSend is called just before the oldest send request is removed.
func (qp *QP) checkCompletedSend(status ib.WCStatus) {
	p := qp.sanitized.at(0)
	if status == ib.WCSuccess {
		qp.checkFence(p)
	} else {
		qp.checkFailedSend(p, status)
	}
}

// prepareCompletion is called just before a completion is added to a CQ. That of a send request gives
// places back once it has been polled.
func (qp *QP) prepareCompletion(cq *CQ, wc *ib.WC) {
	s := qp.sanitized
	posting := qp.resp.recvPosted
	if wc.Op < ib.WCRecv {
		posting = s.completing
		*s.unpolled.spare() = sendCompletion{position: cq.pushed + 1, reclaims: s.removed}
		s.unpolled.count++
	}
	if cq.isSanitizedAndFull() && !cq.overrun {
		what := fmt.Sprintf("a completion of %v found its CQ full, with %d that have not been polled", qp, cq.Depth())
		s.program.report(sanitizer.CQOverrun, what, posting.as(rolePost), cq.created.as("the CQ was created"))
	}
	s.program.scramble(wc, qp.typ == ib.UD)
}

// isSanitizedAndFull reports whether a sanitized CQ holds as many completions as it was made for.
func (cq *CQ) isSanitizedAndFull() bool {
	if cq.config.Program == nil {
		return false
	}
	held, _ := cq.Queue.Len() // Push finds a corrupt queue
	return held >= cq.config.Depth
}

// polled returns how many completions the program has taken from the CQ.
func (cq *CQ) polled() uint64 {
	held, _ := cq.Queue.Len() // a corrupt queue counts as empty
	return cq.pushed - min(cq.pushed, uint64(held))
}

// scramble gives wrong values to the fields of a completion that the specification leaves undefined
// (IBA 11.4.2.1), so that a program which reads them fails every time.
func (s *Sanitizer) scramble(wc *ib.WC, isDatagram bool) {
	failed := wc.Status != ib.WCSuccess
	isRecv := wc.Op >= ib.WCRecv
	hasLength := isRecv || wc.Op == ib.WCRead || wc.Op == ib.WCCompareSwap || wc.Op == ib.WCFetchAdd
	if !failed {
		s.liberties[scrambledFields]++
	} else {
		s.liberties[scrambledFailure]++
		wc.Op = ib.WCRecv + ib.WCOpcode(s.random.IntN(2))
		if isRecv {
			wc.Op = ib.WCOpcode(s.random.IntN(int(ib.WCFetchAdd) + 1))
		}
		wc.Flags = ib.WCFlags(s.random.Uint32()) & (ib.WCWithGRH | ib.WCWithImm)
	}
	if failed || !hasLength {
		wc.Len ^= s.random.Uint32() | 1
	}
	if failed || wc.Flags&(ib.WCWithImm|ib.WCWithInvalidate) == 0 {
		binary.NativeEndian.PutUint32(wc.Imm[:], s.random.Uint32()|1)
	}
	if failed || !isRecv || !isDatagram {
		wc.SrcQP ^= ib.QPN(s.random.Uint32()|1) & ib.MulticastQPN
		wc.SLID ^= ib.LID(s.random.Uint32() | 1)
		wc.SL ^= ib.SL(s.random.Uint32()|1) & ib.MaxSL
		wc.PathBits ^= uint8(s.random.Uint32() | 1)
	}
	wc.PKeyIndex ^= uint16(s.random.Uint32() | 1) // it is defined only on QP1
}

//go:build linux

package uverbs

import (
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
)

// drain runs the send queues whose doorbells have rung, and then grants them to the preloaded
// library where it can.
//
// It reads every doorbell before it examines any QP, so that each doorbell is followed by an
// examination of its QP. Otherwise one could be lost. An examination may leave a queue to the
// thread that owns it, and that thread rings again for a request that it cannot do itself. If the
// second doorbell were read in the same pass, it would be dropped as a duplicate.
func (f *File) drain() {
	f.rung = f.rung[:0]
	complete := f.arena.Doorbells(func(h abi.Handle) { f.markRung(f.doorbellQP(h)) })
	if !complete { // any QP may have rung
		for _, q := range f.qps.items {
			f.markRung(q)
		}
	}
	for _, q := range f.rung {
		q.doorbell()
	}
	f.server.net.Settle()
	for _, q := range f.rung {
		q.rung = false
		q.direct.Grant()
	}
	f.server.Direct.ForgetRevocations()
}

// doorbell passes a doorbell on. That of a sanitized QP comes this way only from a program without the
// preloaded library.
func (q *qp) doorbell() {
	if hw := q.HW(); hw.IsSanitized() {
		_, _ = hw.Admit(hca.AdmitAll) // the post has returned, and an overflow is reported
	} else {
		q.direct.Doorbell()
	}
}

// PostponeAnswer decides whether the answer to an ioctl that has just been served must wait. It must if
// the command revoked a grant of this device whose thread may still be copying, because the program
// takes the answer to mean that no more bytes will land. PostponeAnswer then returns true, and calls
// answer once those revocations have finished.
//
// A command starts with a drain, so the revocations since the last drain are its own.
func (f *File) PostponeAnswer(call *seccomp.Call, answer func()) bool {
	return uint32(call.Args[1]) == abi.VerbsIoctl && f.direct.AfterRevocations(answer)
}

// markRung adds a QP, which may be nil, to those of the current drain, unless it is there already.
func (f *File) markRung(q *qp) {
	if q != nil && !q.rung && !q.Gone() {
		q.rung = true
		f.rung = append(f.rung, q)
	}
}

// doorbellQP returns the QP that a doorbell names. If there is none, it logs a cause and returns
// nil.
func (f *File) doorbellQP(h abi.Handle) *qp {
	q := f.qps.find(h)
	if q == nil {
		f.server.net.Causes.Addf(
			"pid %d on %v: a posted send was ignored: handle %#x names no QP of this context",
			f.process.PID, f.device, uint32(h))
	}
	return q
}

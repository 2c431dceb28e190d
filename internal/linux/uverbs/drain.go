//go:build linux

package uverbs

import (
	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
)

// drain runs the send queues whose doorbells have rung, and then offers them to the library.
//
// It reads every doorbell before it looks at any QP, so that each doorbell is followed by a
// look. A look may leave a queue to the thread that owns it, which rings again for what it
// cannot do. If that doorbell were read in the same pass, it would be taken for a duplicate.
func (f *File) drain() {
	f.rung = f.rung[:0]
	if !f.arena.Doorbells(func(h abi.Handle) { f.markRung(f.doorbellQP(h)) }) {
		for _, q := range f.qps.items {
			f.markRung(q)
		}
	}
	for _, q := range f.rung {
		q.direct.Ring()
	}
	f.server.net.Settle()
	for _, q := range f.rung {
		q.rung = false
		q.direct.Grant()
	}
	f.server.Direct.ForgetRevocations()
}

// Postpone takes over the answer to an ioctl that has just been served, if its command has
// recalled a grant of the device whose thread may still be copying. The program takes the
// answer to mean that no byte will land any more. A command starts with a drain, so the
// recalls since then are its own.
func (f *File) Postpone(call *seccomp.Call, answer func()) bool {
	return uint32(call.Args[1]) == abi.VerbsIoctl && f.direct.AfterRevocations(answer)
}

// markRung adds a QP to those of this pass, once.
func (f *File) markRung(q *qp) {
	if q != nil && !q.rung && !q.Gone() {
		q.rung = true
		f.rung = append(f.rung, q)
	}
}

// doorbellQP returns the QP that a doorbell names, or nil.
func (f *File) doorbellQP(h abi.Handle) *qp {
	q := f.qps.find(h)
	if q == nil {
		f.server.net.Causes.Addf("pid %d on %v: a posted send was ignored: handle %#x names no QP of this context",
			f.process.PID, f.device, uint32(h))
	}
	return q
}

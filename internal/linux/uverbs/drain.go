//go:build linux

package uverbs

import "github.com/verbena-ib/verbena/internal/linux/abi"

// drain runs the send queues whose doorbells have rung, and then offers them to the library.
func (f *File) drain() {
	f.woken = f.woken[:0]
	if !f.arena.Doorbells(func(h abi.Handle) { f.wake(f.qps.find(h)) }) {
		for _, q := range f.qps.items {
			f.wake(q)
		}
	}
	f.server.net.Settle()
	for _, q := range f.woken {
		q.woken = false
		q.direct.Grant()
	}
}

func (f *File) wake(q *qp) {
	if q != nil && !q.woken && !q.Gone() {
		q.woken, f.woken = true, append(f.woken, q)
		q.direct.Ring()
	}
}

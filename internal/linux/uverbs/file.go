//go:build linux

package uverbs

import (
	"time"

	"github.com/verbena-ib/verbena/internal/access"
	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/linux/direct"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/rxe"
	"github.com/verbena-ib/verbena/internal/loop"
)

// File is an open uverbs device.
type File struct {
	server  *Server
	device  *access.Device
	process *procmem.Process // that opened it
	id      procmem.FileID
	salt    uint32
	arena   *rxe.Arena
	direct  *direct.Device
	watches watchPair
	sweeper *loop.Timer // empties the doorbells' sink

	ctx      *access.Context // nil until get_context
	async    *eventFile
	channels map[procmem.FileID]*eventFile

	pds  table[access.PD]
	mrs  table[mr]
	mws  table[access.MW]
	ahs  table[access.AH]
	cqs  table[cq]
	srqs table[srq]
	qps  table[qp]

	woken []*qp // saves allocating
}

// Number returns the device's major and minor number.
func (f *File) Number() abi.DeviceNumber { return abi.UverbsNumber(f.device.Index) }

// drain runs the send queues that have work. A doorbell does not say which.
func (f *File) drain() {
	f.woken = f.woken[:0]
	for _, q := range f.qps.items {
		if q != nil && !q.Gone() && q.direct.Poll() {
			f.woken = append(f.woken, q)
		}
	}
	f.server.net.Settle()
	for _, q := range f.woken {
		q.direct.Grant()
	}
}

func (f *File) doorbell() {
	const sweepAfter = 100 * time.Millisecond
	f.drain()
	if !f.sweeper.Running() {
		f.sweeper.Start(sweepAfter)
	}
}

func (f *File) close() {
	if f.ctx != nil {
		f.ctx.Close()
		f.async.close()
	}
	for _, q := range f.qps.items {
		if q != nil {
			q.direct.Remove()
		}
	}
	for _, m := range f.mrs.items {
		if m != nil {
			m.release()
		}
	}
	for _, channel := range f.channels {
		channel.close()
	}
	if w := f.server.watcher; w != nil {
		w.remove(f)
	}
	f.sweeper.Stop()
	f.direct.Close()
	f.arena.Close()
	f.process.Close()
	delete(f.server.files, f.id)
}

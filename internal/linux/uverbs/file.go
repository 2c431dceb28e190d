//go:build linux

package uverbs

import (
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/linux/closewatch"
	"github.com/verbena-ib/verbena/internal/linux/direct"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/rxe"
	"github.com/verbena-ib/verbena/internal/sanitizer"
)

// File is an open uverbs device, like Linux's struct ib_uverbs_file. To the program it is a
// memory file, the arena, from which it maps its queues.
type File struct {
	server        *Server
	device        *device.Device
	opener        *opener
	process       *procmem.Process // the opener's
	id            procmem.FileID   // the arena's
	serial        uint32           // the file's serial number, which is part of its handles
	arena         *rxe.Arena
	direct        *direct.Device
	doorbellWatch closewatch.Watch
	closeWatch    closewatch.Watch

	ctx         *device.Context               // nil until get_context
	async       *eventFile                    // the context's asynchronous events
	channels    map[procmem.FileID]*eventFile // its completion channels
	lastChannel direct.Channel

	pds  handleTable[device.PD]
	mrs  handleTable[mr]
	mws  handleTable[device.MW]
	ahs  handleTable[device.AH]
	cqs  handleTable[cq]
	srqs handleTable[srq]
	qps  handleTable[qp]

	rung []*qp // the QPs of the current drain; kept here so that it need not allocate

	// These are for the sanitizer.
	libraryFD     int             // the number under which the preloaded library has the file, or noLibrary
	contextOpened sanitizer.Stack // may be nil
}

const noLibrary = -1

// Number returns the device's major and minor number.
func (f *File) Number() abi.DeviceNumber { return abi.UverbsNumber(f.device.Index) }

// close releases the file, and every object that the program has not destroyed.
func (f *File) close() {
	if f.ctx != nil {
		f.ctx.Abandon()
		f.async.close()
	}
	for q := range f.qps.all {
		q.direct.Remove()
	}
	for c := range f.cqs.all {
		c.direct.Remove()
	}
	for m := range f.mrs.all {
		m.release()
	}
	f.closeChannels()
	f.server.doorbells.remove(f)
	f.server.closeWatcher.Remove(f.closeWatch)
	f.direct.Close()
	f.arena.Close()
	f.server.releaseOpener(f.opener)
	delete(f.server.files, f.id)
	delete(f.server.bySerial, f.direct.Serial())
}

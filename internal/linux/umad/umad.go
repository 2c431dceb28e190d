//go:build linux

// Package umad serves /dev/infiniband/umadN and issmN, through which libibumad sends and receives
// management datagrams (MADs). It corresponds to Linux's drivers/infiniband/core/user_mad.c.
//
// A program registers agents by ioctl, and then writes and reads MADs, each behind a struct
// ib_user_mad_hdr. Package mad does the retries and RMPP. Read ioctl.go, write.go and read.go in
// that order. Everything here needs the fabric's Loop held.
package umad

import (
	"fmt"
	"time"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/core/mad"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/linux/chardev"
)

const (
	// maxAgents is IB_UMAD_MAX_AGENTS, the most that one file can have.
	maxAgents = 32
	// poolSize bounds what one file has unread or under way.
	poolSize = 256 << 20
)

// file is an open umadN.
type file struct {
	ctx        *device.Context
	port       *mad.Port
	pool       *mad.Pool
	pipe       chardev.ReadQueue
	agents     [maxAgents]*mad.Agent
	headerSize int       // with or without the P_Key index
	used       bool      // an agent has been registered, which fixes the header's size
	queue      [][]byte  // what reads will return after the packets in the pipe
	since      time.Time // when the queue began, or was last read from
	unlist     func()    // takes the file out of the fabric's waits
}

// Opener returns the open method of a port's umadN.
func Opener(d *device.Device, port *mad.Port) chardev.Opener {
	return func(pid int, pipe chardev.ReadQueue) (chardev.Device, error) {
		onEvent := func(event ib.EventType, _ ib.PortNum) {
			if event == ib.EventDeviceFatal {
				pipe.Fail()
			}
		}
		ctx, err := d.Open(device.Owner{PID: pid}, hca.Local{}, onEvent)
		if err != nil {
			return nil, err
		}
		pool, err := mad.NewPool(ctx, poolSize)
		if err != nil {
			ctx.Close()
			return nil, err
		}
		f := &file{ctx: ctx, port: port, pool: pool, pipe: pipe, headerSize: abi.OldMADHeaderSize}
		f.unlist = port.Node.Net.Causes.AddSource(f.waits)
		return f, nil
	}
}

// Close destroys the file's agents, and discards what has not been read.
func (f *file) Close() {
	for _, w := range f.waits() {
		f.port.Node.Net.Causes.Abandon(w)
	}
	f.unlist()
	f.ctx.Close()
}

// waits reports MADs that the program does not read, once there are more than its pipe takes.
func (f *file) waits() []cause.Wait {
	if len(f.queue) == 0 {
		return nil
	}
	who := fmt.Sprintf("the receive queue of %v on %v", f.ctx.Owner, f.port)
	return []cause.Wait{{Who: who, For: "the program to read its MADs", Since: f.since}}
}

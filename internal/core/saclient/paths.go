package saclient

import (
	"syscall"
	"time"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/mad"
	"github.com/verbena-ib/verbena/internal/wire"
)

// AllPaths queries for the PathRecords from the client's port to every other. done is called
// exactly once.
func (c *Client) AllPaths(timeout time.Duration, done func([]wire.PathRecord, error)) {
	const op = "list the port's paths"
	want := wire.PathRecord{SGID: c.port.GID()}
	request := wire.NewQuery(wire.MethodGetTable, wire.AttrPathRecord, &want, wire.PathSGID)
	c.ask(op, request, timeout, func(response *mad.Message, err error) {
		if err != nil {
			done(nil, err)
			return
		}
		table := response.Bytes[wire.SAHeaderSize:]
		size := wire.Size(&want)
		stride := 8 * int(wire.Unpack[wire.SAHeader](response.Bytes[wire.RMPPEnd:]).Stride)
		if stride != 0 && stride < size {
			done(nil, cause.Refuse(op, syscall.EPROTO, "the answer has records of only %d bytes", stride))
			return
		}
		var paths []wire.PathRecord
		for at := 0; stride != 0 && at+size <= len(table); at += stride {
			paths = append(paths, wire.Unpack[wire.PathRecord](table[at:]))
		}
		done(paths, nil)
	})
}

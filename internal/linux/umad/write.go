//go:build linux

package umad

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/mad"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/linux/chardev"
	"github.com/verbena-ib/verbena/internal/wire"
)

// Write sends one message, which follows a header that names the agent and the destination.
func (f *file) Write(c chardev.Caller, from ib.Addr, size int) (int, error) {
	const op = "send MAD"
	if size < f.headerSize+wire.RMPPEnd {
		return 0, cause.Refuse(op, unix.EINVAL, "%d bytes are too few for the headers", size)
	}
	if size > poolSize {
		return 0, cause.Refuse(op, unix.ENOMEM, "a message has at most %d bytes", poolSize)
	}
	b := make([]byte, size, max(size, f.headerSize+wire.MADSize)) // a short MAD is padded with zeros
	if err := c.CopyIn(b, from); err != nil {
		return 0, err
	}
	h := abi.Decode[abi.MADHeader](b[:f.headerSize])
	switch {
	case h.Agent >= maxAgents:
		return 0, cause.Refuse(op, unix.EINVAL, "agents are numbered below %d", maxAgents)
	case f.agents[h.Agent] == nil:
		return 0, cause.Refuse(op, unix.EIO, "there is no agent %d", h.Agent)
	}
	object := f.agents[h.Agent]
	agent, err := object.Use(op)
	if err != nil {
		return 0, err
	}

	m := &mad.Message{Bytes: b[f.headerSize:], Peer: peerOf(&h)}
	if !m.MAD().Method().IsResponse() {
		// The upper half of a request's transaction id leads its response back to the agent.
		m.MAD().SetTID(agent.TID(uint32(m.MAD().TID())))
	}
	return size, agent.Send(m, retryPolicyOf(&h), func(response *mad.Message, err error) {
		switch {
		case object.Gone():
		case response != nil:
			f.received(h.Agent, response)
		case errors.Is(err, unix.ETIMEDOUT): // the program reads the start of its own request
			h.Status = uint32(unix.ETIMEDOUT)
			f.enqueue(&h, m.Bytes[:wire.MADHeaderSize])
		}
	})
}

// retryPolicyOf reads the header's counts as signed, as Linux does.
func retryPolicyOf(h *abi.MADHeader) mad.RetryPolicy {
	return mad.RetryPolicy{
		Timeout: time.Duration(max(0, int32(h.Timeout))) * time.Millisecond,
		Retries: int(int32(h.Retries)),
	}
}

func peerOf(h *abi.MADHeader) mad.Peer {
	path := ib.Path{DLID: ib.LID(h.LID.Value()), SL: h.SL, PathBits: h.PathBits}
	if h.Global != 0 {
		path.Global = true
		path.DGID = h.GID
		path.SGIDIndex = h.GIDIndex
		path.HopLimit = h.HopLimit
		path.TrafficClass = h.TrafficClass
		path.FlowLabel = h.FlowLabel.Value()
	}
	return mad.Peer{Path: path, QPN: ib.QPN(h.QPN.Value()), PKeyIndex: h.PKeyIndex}
}

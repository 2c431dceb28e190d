// Package mad sends and receives management datagrams, and has typed queries for the
// commonest. On a real machine that takes the right to open /dev/infiniband/umad*.
// Errors are of the type *verbs.Error.
package mad

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/cause"
	inner "github.com/verbena-ib/verbena/internal/core/mad"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
	"github.com/verbena-ib/verbena/verbs"
)

type (
	// Class is a management class.
	Class uint8
	// Method is what a datagram does.
	Method uint8
	// Attribute is what it is about.
	Attribute uint16
	// Status is a response's. Any but 0 is an error.
	Status uint16
)

// The usual classes and methods.
const (
	ClassSubnet      Class = 0x01
	ClassAdmin       Class = 0x03
	ClassPerformance Class = 0x04

	Get Method = 0x01
	Set Method = 0x02
)

func (s Status) Error() string { return fmt.Sprintf("the response has status %#x", uint16(s)) }

// Datagram is a MAD. Its transaction id is looked after.
type Datagram struct {
	Class         Class
	Version       uint8 // of the class; 0 is 1
	Method        Method
	Status        Status
	ClassSpecific uint16
	Attribute     Attribute
	Modifier      uint32
	// Data is all that follows the common header: at most 232 bytes, but for a table
	// from the subnet administrator, which arrives whole.
	Data []byte
}

func (d *Datagram) encode() (*wire.MAD, error) {
	m := wire.NewMAD(wire.Class(d.Class), wire.Method(d.Method), wire.Attribute(d.Attribute), d.Modifier)
	m[2] = cmp.Or(d.Version, 1)
	binary.BigEndian.PutUint32(m[4:], uint32(d.Status)<<16|uint32(d.ClassSpecific))
	if room := copy(m[wire.MADHeaderSize:], d.Data); room < len(d.Data) {
		return nil, cause.Refuse("", syscall.EMSGSIZE, "a datagram has room for %d bytes, not %d", room, len(d.Data))
	}
	return m, nil
}

func decode(message *inner.Message) Datagram {
	m := message.MAD()
	return Datagram{
		Class(m.Class()), m.ClassVersion(), Method(m.Method()), Status(m.Status()), binary.BigEndian.Uint16(m[6:]),
		Attribute(m.Attribute()), m.Modifier(), slices.Clone(message.Bytes[min(wire.MADHeaderSize, len(message.Bytes)):]),
	}
}

func failed(op string, err error) error {
	if err == nil {
		return nil
	}
	why, kind := backend.Explain(err)
	return &verbs.Error{Op: op, Cause: why, Err: kind}
}

func qpOf(class wire.Class) ib.QPN {
	if class.IsSMP() {
		return ib.QP0
	}
	return ib.QP1
}

// Client sends requests from a port. It may be used by several goroutines at once.
type Client struct {
	device *verbs.Device
	port   verbs.PortNum
	agents [2]backend.Agent // by QP
}

// Open returns a client on a port of an adapter. No name means the first adapter, and port 0 is 1.
func Open(host *verbs.Host, adapter string, port verbs.PortNum) (*Client, error) {
	device, err := host.Open(adapter)
	if err != nil {
		return nil, err
	}
	c := &Client{device: device, port: cmp.Or(port, 1)}
	for qp, r := range []inner.Registration{{}, {QP: ib.QP1, Class: wire.ClassAdmin, Version: wire.AdminVersion, RMPP: true}} {
		agent, err := (*backend.Ref)(host).Host().NewAgent(device.Name(), ib.PortNum(c.port), r)
		if err != nil {
			c.Close()
			return nil, failed("open a MAD client", err)
		}
		c.agents[qp] = agent
	}
	return c, nil
}

// Close ends the client and its calls.
func (c *Client) Close() error {
	for _, a := range c.agents {
		if a != nil {
			a.Close()
		}
	}
	return c.device.Close()
}

// Call sends a request to a LID, and waits for the response, whatever its status. It
// tries four times in two seconds, and then gives ETIMEDOUT.
func (c *Client) Call(ctx context.Context, to verbs.LID, request Datagram) (Datagram, error) {
	m, err := request.encode()
	var response *inner.Message
	if err == nil {
		response, err = c.call(ctx, to, m)
	}
	if err != nil {
		return Datagram{}, failed(fmt.Sprint("call LID ", to), err)
	}
	return decode(response), nil
}

func (c *Client) call(ctx context.Context, to verbs.LID, m *wire.MAD) (*inner.Message, error) {
	port, err := c.device.Port(c.port)
	if err != nil {
		return nil, err
	}
	index := slices.IndexFunc(port.PKeys, func(k verbs.PKey) bool { return ib.PKey(k).Full() == ib.DefaultPKey })
	peer := inner.Peer{Path: ib.Path{DLID: ib.LID(to)}, QPN: qpOf(m.Class()), PKeyIndex: uint16(max(0, index))}
	return c.agents[peer.QPN].Call(ctx, inner.Single(m, peer), inner.RetryPolicy{Timeout: 500 * time.Millisecond, Retries: 3})
}

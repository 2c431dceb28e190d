package mad

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/verbena-ib/verbena/internal/backend"
	coremad "github.com/verbena-ib/verbena/internal/core/mad"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
	"github.com/verbena-ib/verbena/verbs"
)

// A request is sent again if it has had no response for callTimeout.
const (
	callTimeout = 500 * time.Millisecond
	callRetries = 3
)

// Client sends requests from one port. It may be used by several goroutines at once.
type Client struct {
	device *verbs.Device
	port   verbs.PortNum
	agents [2]backend.Agent // on QP0 and QP1
}

// Open returns a client on a port of an adapter. An empty name means the host's first adapter,
// and port 0 means port 1.
func Open(host *verbs.Host, adapter string, port verbs.PortNum) (*Client, error) {
	device, err := host.Open(adapter)
	if err != nil {
		return nil, err
	}
	c := &Client{device: device, port: cmp.Or(port, 1)}
	// An agent can send any class. The one on QP1 asks for RMPP, to reassemble the SA's tables.
	registrations := []coremad.Registration{
		{QP: ib.QP0},
		{QP: ib.QP1, Class: wire.ClassSA, Version: wire.SAVersion, RMPP: true},
	}
	for _, r := range registrations {
		agent, err := backendOf(host).NewAgent(device.Name(), ib.PortNum(c.port), r)
		if err != nil {
			c.Close()
			return nil, failed("open a MAD client", err)
		}
		c.agents[r.QP] = agent
	}
	return c, nil
}

func (c *Client) isZero() bool { return c == nil || c.device == nil }

// Close closes the client. Calls that are under way fail.
func (c *Client) Close() error {
	if c.isZero() {
		return failed("close", backend.ZeroValue("Client"))
	}
	for _, a := range c.agents {
		if a != nil {
			a.Close()
		}
	}
	return c.device.Close()
}

// Call sends a request to a LID, and returns the response, whatever its status. It tries four
// times in two seconds, and then fails with ETIMEDOUT.
func (c *Client) Call(ctx context.Context, to verbs.LID, request Datagram) (Datagram, error) {
	op := fmt.Sprint("call LID ", to)
	m, err := request.encode()
	if err != nil {
		return Datagram{}, failed(op, err)
	}
	response, err := c.call(ctx, to, m)
	if err != nil {
		return Datagram{}, failed(op, err)
	}
	return decode(response), nil
}

func (c *Client) call(ctx context.Context, to verbs.LID, m *wire.MAD) (*coremad.Message, error) {
	port, err := c.localPort()
	if err != nil {
		return nil, err
	}
	peer := coremad.Peer{
		Path:      ib.Path{DLID: ib.LID(to)},
		QPN:       qpOf(m.Class()),
		PKeyIndex: defaultPKeyIndex(port.PKeys),
	}
	policy := coremad.RetryPolicy{Timeout: callTimeout, Retries: callRetries}
	return c.agents[peer.QPN].Call(ctx, coremad.Single(m, peer), policy)
}

func (c *Client) localPort() (verbs.Port, error) {
	if c.isZero() {
		return verbs.Port{}, failed("query port", backend.ZeroValue("Client"))
	}
	return c.device.Port(c.port)
}

// defaultPKeyIndex finds the default partition in a P_Key table. It returns 0 if that is absent.
func defaultPKeyIndex(table []verbs.PKey) uint16 {
	for i, key := range table {
		if ib.PKey(key).Full() == ib.DefaultPKey {
			return uint16(i)
		}
	}
	return 0
}

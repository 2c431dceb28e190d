package fabrictest

// This file lets a test send MADs, and watch, lose or duplicate those of others.

import (
	"time"

	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/core/mad"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// PoolSize is the size in bytes of an Agent's pool.
const PoolSize = 8 << 20

// Agent is a MAD agent with a context and a buffer pool of its own.
type Agent struct {
	*mad.Endpoint
	Fabric *Fabric
	Ctx    *device.Context
	Pool   *mad.Pool
}

// Agent registers a MAD agent on the first port at a place.
func (f *Fabric) Agent(place string, r mad.Registration) *Agent {
	d, port := f.Device(place), f.Port(place)
	f.Net.Lock()
	defer f.Net.Unlock()
	ctx := Must(d.Open(device.Owner{}, hca.Local{}, nil))
	pool := Must(mad.NewPool(ctx, PoolSize))
	agent := Must(f.MAD.Port(port).Register(ctx, pool, r))
	return &Agent{Endpoint: agent.HW(), Fabric: f, Ctx: ctx, Pool: pool}
}

// To returns the address of a QP at a place.
func (f *Fabric) To(place string, qp ib.QPN) mad.Peer {
	return mad.Peer{Path: ib.Path{DLID: f.Settings(place).LID}, QPN: qp}
}

// Ask sends a request to a place, and waits up to a second for the response.
func (a *Agent) Ask(place string, m *wire.MAD) (*mad.Message, error) {
	request := mad.Single(m, a.Fabric.To(place, a.QP))
	return a.Call(a.Fabric.T.Context(), request, mad.RetryPolicy{Timeout: time.Second})
}

// Post sends a MAD to a place once, and expects no response.
func (a *Agent) Post(place string, m *wire.MAD) {
	message := mad.Single(m, a.Fabric.To(place, a.QP))
	a.Fabric.Net.Do(func() { Must(0, a.Send(message, mad.RetryPolicy{}, nil)) })
}

// FilterMADs calls copies, with the Loop held, for each MAD that arrives for QP1 of the node at a
// place. The node gets as many copies as that returns: 0 loses the MAD, and 2 duplicates it.
func (f *Fabric) FilterMADs(place string, copies func(*wire.MAD) int) {
	node := f.Port(place).Node
	f.Net.Do(func() { node.Endpoint = madFilter{Endpoint: node.Endpoint, copies: copies} })
}

type madFilter struct {
	fabric.Endpoint
	copies func(*wire.MAD) int
}

// Receive implements fabric.Endpoint.
func (f madFilter) Receive(in *fabric.Port, p *fabric.Packet) {
	copies := 1
	if p.DestQP == ib.QP1 && p.Payload.Len() == wire.MADSize {
		var m wire.MAD
		Must(0, p.Payload.Read(m[:]))
		copies = f.copies(&m)
	}
	for range copies {
		f.Endpoint.Receive(in, p)
	}
}

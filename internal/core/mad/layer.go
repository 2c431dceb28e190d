// Package mad is the management datagram layer (IBA chapter 13, and mad.c and mad_rmpp.c in
// Linux). It owns QP0 and QP1 of every port, and shares them among agents. For an agent it matches
// responses to requests, retries requests that time out, and carries long messages by RMPP.
//
// Start with Port.Register in agent.go. send.go follows a MAD out and port.go follows one in.
//
// Unless they say otherwise, methods need the fabric's Loop held, and callbacks have it.
package mad

import (
	"fmt"

	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/hw/hca"
)

// Layer is the device.Client that runs the MAD layer on every adapter of a fabric. The zero value
// is ready to use.
type Layer struct {
	ports     map[*fabric.Port]*Port
	lastAgent agentID
}

// Port returns the MAD layer's state for an end port, or nil if its adapter is not present.
func (l *Layer) Port(p *fabric.Port) *Port { return l.ports[p] }

// Attach implements device.Client.
func (l *Layer) Attach(d *device.Device) (detach func(), err error) {
	ctx, err := d.Open(device.Owner{Client: "ib_mad"}, hca.Local{}, nil)
	if err != nil {
		return nil, err
	}
	detach = func() {
		for _, end := range d.Ports() {
			l.ports[end].stop()
			delete(l.ports, end)
		}
		ctx.Close()
	}
	if l.ports == nil {
		l.ports = map[*fabric.Port]*Port{}
		d.Adapter.Node.Net.Causes.AddSource(l.waits)
	}
	for _, end := range d.Ports() {
		l.ports[end] = &Port{Port: end, layer: l, net: end.Node.Net, ctx: ctx}
	}
	for _, end := range d.Ports() {
		if err := l.ports[end].start(); err != nil {
			detach()
			return nil, fmt.Errorf("port %d: %w", end.Num, err)
		}
	}
	return detach, nil
}

//go:build linux

// Package direct is the engine's side of the direct path, on which the preloaded library carries
// out plain work requests inside the calling process. It is the counterpart of the kernel bypass
// of a real adapter.
//
// Read docs/direct-path.md first: it defines the words used here, and the invariants that comments
// name in quotes. Then read layout.go for the shared memory, grant.go for how a grant is given, and
// revoke.go for how it ends. Everything here needs the fabric's Loop held.
package direct

import (
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/rxe"
)

// Manager gives out the grants of one fabric.
type Manager struct {
	net     *fabric.Network
	enabled bool

	devices    map[Serial]*Device
	lastSerial Serial
	senders    map[*procmem.Process]*sender
	qps        map[*hca.QP]*QP
	cqs        map[*hca.CQ]*CQ
	armable    map[*CQ]struct{} // the CQs that the library may arm

	grants  map[rxe.Tag]*grant
	lastTag rxe.Tag
	carried uint64 // the messages of the grants that have stopped
	// pending is the grants whose revocation, since ForgetRevocations, could not finish at once.
	pending []*grant
}

// NewManager returns a manager. One that is not enabled grants nothing, but still tells the
// library which errors its doorbells give.
func NewManager(net *fabric.Network, enabled bool) *Manager {
	return &Manager{
		net:     net,
		enabled: enabled,
		devices: map[Serial]*Device{},
		senders: map[*procmem.Process]*sender{},
		qps:     map[*hca.QP]*QP{},
		cqs:     map[*hca.CQ]*CQ{},
		armable: map[*CQ]struct{}{},
		grants:  map[rxe.Tag]*grant{},
	}
}

// Evict revokes the grant whose tag has locked a ring that the engine needs; see rxe.Storage. The
// adapters are in the middle of their work, so they hear of it afterwards.
func (m *Manager) Evict(holder rxe.Tag) {
	if g := m.grants[holder&^rxe.Advanced]; g != nil {
		g.stop()
		g.hw.RevokeSoon()
	}
}

// newTag returns a tag that no grant has.
func (m *Manager) newTag() rxe.Tag {
	for {
		m.lastTag++
		tag := m.lastTag%(rxe.Advanced-1) | rxe.Locked
		if m.grants[tag] == nil {
			return tag
		}
	}
}

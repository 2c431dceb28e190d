package hca

// This file is automatic path migration.

import (
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// migrate makes the alternate path the primary one.
func (qp *QP) migrate() {
	qp.revokeGrants()
	a := &qp.attr
	a.Path = a.Alt.Path
	a.Port = a.Alt.Port
	a.PKeyIndex = a.Alt.PKeyIndex
	a.Timeout = a.Alt.Timeout
	a.Alt = ib.AltPath{}
	a.Migration = ib.Migrated
	qp.config.OnEvent.Raise(ib.EventPathMigrated)
}

// followMigration acts on a packet's migration bit (IBA 17.2.8.1), and reports
// whether the packet may go on.
func (qp *QP) followMigration(port *fabric.Port, p *fabric.Packet) bool {
	a := &qp.attr
	if a.State == ib.StateError {
		return true // validate drops it
	}
	switch {
	case a.Migration == ib.Rearm && !p.Migrated:
		a.Migration = ib.Armed
	case a.Migration == ib.Armed && p.Migrated:
		if port.Num != a.Alt.Port || !isFrom(&p.Headers, &a.Alt.Path) {
			port.Dropf(p, "it asks to migrate but did not come by the alternate path, as such a packet must")
			qp.config.OnEvent.Raise(ib.EventPathMigrationError)
			return false
		}
		qp.migrate()
	}
	return true
}

// isFrom reports whether a packet has come from the far end of a path.
func isFrom(h *wire.Headers, path *ib.Path) bool {
	if h.RoCE != ib.NotRoCE {
		return h.SGID == path.DGID
	}
	return h.SLID == path.DLID
}

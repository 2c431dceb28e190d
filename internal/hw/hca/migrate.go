package hca

import (
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
)

// migrate makes the alternate path the primary one.
func (qp *QP) migrate() {
	qp.revokeGrants()
	a := &qp.attr
	a.Path, a.Port, a.PKeyIndex, a.Timeout = a.Alt.Path, a.Alt.Port, a.Alt.PKeyIndex, a.Alt.Timeout
	a.Alt, a.Migration = ib.AltPath{}, ib.Migrated
	qp.config.OnEvent.Raise(ib.EventPathMigrated)
}

// followMigration acts on a packet's migration bit (IBA 17.2.8.1), and reports
// whether the packet may go on.
func (qp *QP) followMigration(port *fabric.Port, p *fabric.Packet) bool {
	switch a := &qp.attr; {
	case a.State == ib.StateError:
	case a.Migration == ib.Rearm && !p.Migrated:
		a.Migration = ib.Armed
	case a.Migration == ib.Armed && p.Migrated:
		if port.Num != a.Alt.Port || p.SLID != a.Alt.Path.DLID {
			port.Dropf(p, "it asks to migrate but did not come by the alternate path, as such a packet must")
			qp.config.OnEvent.Raise(ib.EventPathMigrationError)
			return false
		}
		qp.migrate()
	}
	return true
}

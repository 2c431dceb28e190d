package hca

import (
	"syscall"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

func (a *Adapter) checkPort(op string, num ib.PortNum) error {
	if a.Port(num) == nil {
		return cause.Refuse(op, syscall.EINVAL, "%v has no port %d", a, num)
	}
	return nil
}

// checkPath checks an address vector, but for its DLID: as on hardware, a wrong one shows only
// when packets go unanswered.
func (a *Adapter) checkPath(op string, p *ib.Path) error {
	if err := checkRange(op, "sl", int(p.SL), 0, int(ib.MaxSL)); err != nil {
		return err
	}
	if err := a.checkPort(op, p.Port); err != nil {
		return err
	}
	if !p.Global || p.SGIDIndex == 0 {
		return nil
	}
	if err := checkRange(op, "sgid_index", int(p.SGIDIndex), 0, fabric.GIDTableSize-1); err != nil {
		return err
	}
	return cause.Refuse(op, syscall.ENODATA,
		"sgid_index %d names an empty entry: a port has only GID 0", p.SGIDIndex)
}

// setRouteHeaders fills in the LRH and, if the path is global, the GRH.
func setRouteHeaders(h *wire.Headers, p *ib.Path, from *fabric.Port) {
	h.LRH = wire.LRH{SL: p.SL, DLID: p.DLID, SLID: from.LID(p.PathBits)}
	h.Global = p.Global
	if p.Global {
		h.GRH = wire.GRH{
			TrafficClass: p.TrafficClass, HopLimit: p.HopLimit, FlowLabel: p.FlowLabel,
			SGID: from.GID(), DGID: p.DGID,
		}
	}
}

// AH is an address handle: the path to a destination of datagrams.
type AH struct {
	adapter *Adapter // nil once it is destroyed
	pd      PD
	path    ib.Path
	granted bool // a grant has been made for it at some time
}

// NewAH makes an address handle.
func (a *Adapter) NewAH(pd PD, path ib.Path) (*AH, error) {
	if err := a.checkPath("create AH", &path); err != nil {
		return nil, err
	}
	return &AH{adapter: a, pd: pd, path: path}, nil
}

// Path implements ib.AddressHandle.
func (ah *AH) Path() ib.Path { return ah.path }

// handleOf returns a destination's address handle, or nil if it has none.
func handleOf(to *ib.Destination) *AH {
	ah, _ := to.AH.(*AH)
	return ah
}

// Destroy ends the handle. Requests that still name it fail.
func (ah *AH) Destroy() {
	if ah.granted {
		ah.adapter.net.RevokeGrants()
	}
	ah.adapter = nil
}

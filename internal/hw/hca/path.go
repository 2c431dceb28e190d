package hca

import (
	"cmp"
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

// checkPath leaves the DLID alone: as on hardware, a wrong one shows only when
// packets go unanswered.
func (a *Adapter) checkPath(op string, p *ib.Path) error {
	if err := cmp.Or(checkRange(op, "sl", int(p.SL), 0, int(ib.MaxSL)), a.checkPort(op, p.Port)); err != nil {
		return err
	}
	if !p.Global || p.SGIDIndex == 0 {
		return nil
	}
	if err := checkRange(op, "sgid_index", int(p.SGIDIndex), 0, fabric.GIDTableSize-1); err != nil {
		return err
	}
	return cause.Refuse(op, syscall.ENODATA, "sgid_index %d names an empty entry: a port has only GID 0", p.SGIDIndex)
}

// setRouteHeaders fills in the headers that the path decides.
func setRouteHeaders(h *wire.Headers, p *ib.Path, from *fabric.Port) {
	h.LRH = wire.LRH{SL: p.SL, DLID: p.DLID, SLID: from.LID(p.PathBits)}
	if h.Global = p.Global; p.Global {
		h.GRH = wire.GRH{TrafficClass: p.TrafficClass, HopLimit: p.HopLimit, FlowLabel: p.FlowLabel, SGID: from.GID(), DGID: p.DGID}
	}
}

// AH is an address handle.
type AH struct {
	adapter *Adapter
	pd      PD
	path    ib.Path
	granted bool // at any time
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

// Destroy makes requests that still name the handle fail.
func (ah *AH) Destroy() {
	if ah.granted {
		ah.adapter.net.RevokeGrants()
	}
	ah.adapter = nil
}

package hca

import (
	"cmp"
	"syscall"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// Path is an address vector: the way from one of the adapter's ports to a peer.
type Path struct {
	Port       ib.PortNum
	DLID       ib.LID
	SL         ib.SL
	PathBits   uint8
	StaticRate uint8 // kept for queries; nothing is paced

	Global       bool // whether packets have a GRH, with the fields below
	DGID         ib.GID
	SGIDIndex    uint8
	HopLimit     uint8
	TrafficClass uint8
	FlowLabel    uint32
}

func (a *Adapter) checkPort(op string, num ib.PortNum) error {
	if a.Port(num) == nil {
		return cause.Refuse(op, syscall.EINVAL, "%v has no port %d", a, num)
	}
	return nil
}

// checkPath leaves the DLID alone: as on hardware, a wrong one shows only when
// packets go unanswered.
func (a *Adapter) checkPath(op string, p *Path) error {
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
func setRouteHeaders(h *wire.Headers, p *Path, from *fabric.Port) {
	h.LRH = wire.LRH{SL: p.SL, DLID: p.DLID, SLID: from.LID(p.PathBits)}
	if h.Global = p.Global; p.Global {
		h.GRH = wire.GRH{TrafficClass: p.TrafficClass, HopLimit: p.HopLimit, FlowLabel: p.FlowLabel, SGID: from.GID(), DGID: p.DGID}
	}
}

// PathBack returns the way to a datagram's sender, given its completion and its buffer.
func PathBack(wc *WC, buffer []byte) Path {
	p := Path{Port: wc.Port, DLID: wc.SLID, SL: wc.SL, PathBits: wc.PathBits, Global: wc.Flags&WCWithGRH != 0}
	if p.Global {
		grh := wire.ParseGRH(buffer)
		p.DGID, p.HopLimit, p.TrafficClass, p.FlowLabel = grh.SGID, 0xff, grh.TrafficClass, grh.FlowLabel
	}
	return p
}

// AH is an address handle.
type AH struct {
	adapter *Adapter
	pd      PD
	path    Path
	leased  bool // at any time
}

// NewAH makes an address handle.
func (a *Adapter) NewAH(pd PD, path Path) (*AH, error) {
	if err := a.checkPath("create AH", &path); err != nil {
		return nil, err
	}
	return &AH{adapter: a, pd: pd, path: path}, nil
}

// Path implements ib.AddressHandle.
func (ah *AH) Path() Path { return ah.path }

// handleOf returns a destination's address handle, or nil if it has none.
func handleOf(to *Destination) *AH {
	ah, _ := to.AH.(*AH)
	return ah
}

// Destroy makes requests that still name the handle fail.
func (ah *AH) Destroy() {
	if ah.leased {
		ah.adapter.net.RevokeGrants()
	}
	ah.adapter = nil
}

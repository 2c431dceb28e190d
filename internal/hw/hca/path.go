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
	port := a.Port(p.Port)
	if !p.Global && port.IsEthernet() {
		return cause.Refuse(op, syscall.EINVAL, "%v is a RoCE port, which has no LID, so a path needs a GRH: "+
			"set is_global, and give the peer's GID "+
			"(some programs leave it out if the peer's GID index is empty)", port)
	}
	if !p.Global {
		return nil
	}
	if err := checkRange(op, "sgid_index", int(p.SGIDIndex), 0, port.NumGIDs()-1); err != nil {
		return err
	}
	switch isEmpty := port.GIDEntry(p.SGIDIndex).IsEmpty(); {
	case isEmpty && port.IsEthernet():
		return cause.Refuse(op, syscall.ENODATA, "sgid_index %d names an empty entry of %v", p.SGIDIndex, port)
	case isEmpty:
		return cause.Refuse(op, syscall.ENODATA,
			"sgid_index %d names an empty entry: a port has only GID 0", p.SGIDIndex)
	case port.IsEthernet():
		return checkNeighbour(op, port, p)
	}
	return nil
}

// checkNeighbour refuses a RoCE path for which Linux would find no MAC address.
func checkNeighbour(op string, port *fabric.Port, p *ib.Path) error {
	source := port.GIDEntry(p.SGIDIndex)
	switch {
	case source.Type == ib.RoCEv2 && source.GID.IsIPv4() != p.DGID.IsIPv4():
		return cause.Refuse(op, syscall.EINVAL, "sgid_index %d is %v and the dgid is %v; both must be IPv4, or neither",
			p.SGIDIndex, source.GID.Addr(), p.DGID.Addr())
	case p.DGID == ib.GID{}:
		return cause.Refuse(op, syscall.EINVAL, "the dgid is 0, and on RoCE must be the peer's GID")
	case port.Uplink != nil && source.Type == ib.RoCEv1:
		return cause.Refuse(op, syscall.EINVAL, "sgid_index %d is a GID of RoCE v1, and %v speaks only v2, "+
			"since it is on a real network; use index %d", p.SGIDIndex, port, usualV2Index(port, p.SGIDIndex))
	case !p.DGID.IsIPGroup() && port.Neighbour(p.DGID) == nil && port.Uplink == nil:
		return cause.Refuse(op, syscall.ETIMEDOUT, "no Ethernet port has the address %v", p.DGID.Addr())
	}
	return nil
}

// usualV2Index returns the index to use in place of a v1 GID's. A program that has index 0 has not chosen one, and
// is best served by the port's first IPv4 address.
func usualV2Index(port *fabric.Port, v1 uint8) uint8 {
	if v1 != 0 {
		return v1 + 1
	}
	index, _ := port.GIDIndex(port.GID(), ib.RoCEv2)
	return index
}

// setRouteHeaders fills in the LRH, unless the port is RoCE's, and the GRH if the path is global.
func setRouteHeaders(h *wire.Headers, p *ib.Path, from *fabric.Port) {
	if !from.IsEthernet() {
		h.LRH = wire.LRH{SL: p.SL, DLID: p.DLID, SLID: from.LID(p.PathBits)}
	}
	h.Global = p.Global
	if p.Global {
		source := from.GIDEntry(p.SGIDIndex)
		h.RoCE = source.Type
		h.GRH = wire.GRH{
			TrafficClass: p.TrafficClass, HopLimit: p.HopLimit, FlowLabel: p.FlowLabel,
			SGID: source.GID, DGID: p.DGID,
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

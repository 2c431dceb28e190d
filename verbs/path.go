package verbs

import (
	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/ib"
)

// Path is the way from a port to a peer.
type Path struct {
	Port       PortNum
	LID        LID
	SL         SL
	PathBits   uint8 // of the source's LID
	StaticRate uint8 // as ibv_rate; 0 is the port's

	// Global gives packets a global header, with the fields below. RoCE needs one.
	Global       bool
	GID          GID
	GIDIndex     uint8 // of the source
	HopLimit     uint8
	TrafficClass uint8
	FlowLabel    uint32
}

func (p Path) internal() ib.Path {
	return ib.Path{
		Port: ib.PortNum(p.Port), DLID: ib.LID(p.LID), SL: ib.SL(p.SL), PathBits: p.PathBits, StaticRate: p.StaticRate,
		Global: p.Global, DGID: ib.GID(p.GID), SGIDIndex: p.GIDIndex, HopLimit: p.HopLimit, TrafficClass: p.TrafficClass, FlowLabel: p.FlowLabel,
	}
}

func pathOf(p ib.Path) Path {
	return Path{PortNum(p.Port), LID(p.DLID), SL(p.SL), p.PathBits, p.StaticRate, p.Global, GID(p.DGID), p.SGIDIndex, p.HopLimit, p.TrafficClass, p.FlowLabel}
}

// AH is an address handle: a path that datagrams can take.
type AH struct{ o object }

// NewAH makes an address handle. QP.PathTo gives the path.
func (pd *PD) NewAH(p Path) (*AH, error) {
	ah := new(AH)
	return orNil(ah, pd.o.device.create(&ah.o, kindAH, func() (backend.Object, error) { return pd.back.NewAH(p.internal()) }, &pd.o))
}

// Close frees the handle. Datagrams that have yet to go by it may fail.
func (ah *AH) Close() error { return ah.o.close() }

package verbs

import (
	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/ib"
)

// Path is an address vector (an ibv_ah_attr): how packets get from a local port to a peer.
type Path struct {
	Port       PortNum // the local port
	LID        LID     // the destination
	SL         SL
	PathBits   uint8 // the low bits of the source LID, if the port has several LIDs
	StaticRate uint8 // a rate limit, as an ibv_rate; 0 means the port's rate

	// Global gives packets a global route header (GRH), with the fields below. RoCE and
	// multicast need one.
	Global       bool
	GID          GID   // the destination
	GIDIndex     uint8 // the source GID's index in the local port's table
	HopLimit     uint8
	TrafficClass uint8
	FlowLabel    uint32
}

func (p Path) internal() ib.Path {
	return ib.Path{
		Port:         ib.PortNum(p.Port),
		DLID:         ib.LID(p.LID),
		SL:           ib.SL(p.SL),
		PathBits:     p.PathBits,
		StaticRate:   p.StaticRate,
		Global:       p.Global,
		DGID:         ib.GID(p.GID),
		SGIDIndex:    p.GIDIndex,
		HopLimit:     p.HopLimit,
		TrafficClass: p.TrafficClass,
		FlowLabel:    p.FlowLabel,
	}
}

func pathOf(p ib.Path) Path {
	return Path{
		Port:         PortNum(p.Port),
		LID:          LID(p.DLID),
		SL:           SL(p.SL),
		PathBits:     p.PathBits,
		StaticRate:   p.StaticRate,
		Global:       p.Global,
		GID:          GID(p.DGID),
		GIDIndex:     p.SGIDIndex,
		HopLimit:     p.HopLimit,
		TrafficClass: p.TrafficClass,
		FlowLabel:    p.FlowLabel,
	}
}

// AH is an address handle: a Path in the form in which UD QPs send by it.
type AH struct{ o object }

// NewAH creates an address handle. [QP.PathTo] gives the path to a peer, and [QP.PathBack] the
// path to the sender of a datagram.
func (pd *PD) NewAH(p Path) (*AH, error) {
	if pd.isZero() {
		return nil, failed("create AH", backend.ZeroValue("PD"))
	}
	ah := new(AH)
	err := pd.o.device.create(&ah.o, kindAH, func() (backend.Object, error) {
		return pd.back.NewAH(p.internal())
	}, &pd.o)
	return orNil(ah, err)
}

// Close destroys the handle. Datagrams that name it and have not yet been sent may fail.
func (ah *AH) Close() error {
	if ah.isZero() {
		return failed("close", backend.ZeroValue("AH"))
	}
	return ah.o.close()
}

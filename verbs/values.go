package verbs

import (
	"fmt"
	"net/netip"

	"github.com/verbena-ib/verbena/internal/ib"
)

type (
	// LID is a port's address within its subnet.
	LID uint16
	// GUID names an adapter or a port for good.
	GUID uint64
	// GID is a port's global address.
	GID [16]byte
	// PKey names a partition. Its top bit is set for a full member.
	PKey uint16
	// QKey admits datagrams to a QP.
	QKey uint32
	// RKey admits peers to a region or a window.
	RKey uint32
	// QPN is a queue pair's number, of 24 bits.
	QPN uint32
	// PSN is a packet sequence number, of 24 bits.
	PSN uint32
	// PortNum numbers an adapter's ports from 1.
	PortNum uint8
	// SL is a service level, from 0 to 15.
	SL uint8
	// MTU is the most bytes in a packet: 256, 512, 1024, 2048 or 4096.
	MTU int
)

func (g GUID) String() string { return ib.GUID(g).String() }
func (g GID) String() string  { return netip.AddrFrom16(g).String() }
func (k PKey) String() string { return ib.PKey(k).String() }
func (n QPN) String() string  { return ib.QPN(n).String() }

func (m MTU) code() (ib.MTU, bool) {
	for code := ib.MTU256; code <= ib.MTU4096; code++ {
		if code.Bytes() == int(m) {
			return code, true
		}
	}
	return 0, false
}

func mtuOf(code ib.MTU) MTU {
	if !code.Valid() {
		return 0
	}
	return MTU(code.Bytes())
}

// PortState says whether a port can carry traffic.
type PortState uint8

// The states. A port that is up waits in PortInit for a subnet manager.
const (
	PortDown PortState = iota + 1
	PortInit
	PortArmed
	PortActive
)

func (s PortState) String() string {
	if s < PortDown || s > PortActive {
		return fmt.Sprintf("state %d", uint8(s))
	}
	return ib.PortState(s).String()
}

// Access is a set of rights to memory. Local reads are always allowed.
type Access uint32

// The rights. RemoteWrite and RemoteAtomic need LocalWrite.
const (
	LocalWrite Access = 1 << iota
	RemoteWrite
	RemoteRead
	RemoteAtomic
	BindWindows

	remoteRights = RemoteWrite | RemoteRead | RemoteAtomic
)

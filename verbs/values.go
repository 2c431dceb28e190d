package verbs

import (
	"fmt"
	"net/netip"

	"github.com/verbena-ib/verbena/internal/ib"
)

type (
	// LID is a local identifier: the address of a port or a multicast group within a subnet.
	LID uint16
	// GUID is a globally unique identifier, which an adapter or a port has from its maker.
	GUID uint64
	// GID is a global identifier: the address of a port or a multicast group, in network order.
	GID [16]byte
	// PKey is a partition key (P_Key). Its top bit is set for a full member of the partition.
	PKey uint16
	// QKey is a queue key (Q_Key). A UD QP takes only the datagrams that carry its own.
	QKey uint32
	// RKey is a remote key (R_Key), which a peer needs to access a region or a window.
	RKey uint32
	// QPN is a queue pair number, of 24 bits.
	QPN uint32
	// PSN is a packet sequence number, of 24 bits.
	PSN uint32
	// PortNum is the number of one of an adapter's ports, which count from 1.
	PortNum uint8
	// SL is a service level, from 0 to 15.
	SL uint8
	// MTU is the largest payload of one packet, in bytes: 256, 512, 1024, 2048 or 4096.
	MTU int
)

// String spells the GUID as ibstat does, such as "0x0002c90300a1b2c3".
func (g GUID) String() string { return ib.GUID(g).String() }

// String spells the GID as an IPv6 address, such as "fe80::2:c903:a1:b2c3".
func (g GID) String() string { return netip.AddrFrom16(g).String() }

// String spells the key in hexadecimal, such as "0x8001".
func (k PKey) String() string { return ib.PKey(k).String() }

// String spells the number in hexadecimal, such as "0x1a".
func (n QPN) String() string { return ib.QPN(n).String() }

// code returns the MTU's encoding, and whether it has one.
func (m MTU) code() (ib.MTU, bool) {
	for code := ib.MTU256; code <= ib.MTU4096; code++ {
		if code.Bytes() == int(m) {
			return code, true
		}
	}
	return 0, false
}

func invalidMTU(m MTU) error { return invalid("an MTU is a power of two from 256 to 4096, not %d", m) }

// mtuOf decodes an MTU. It returns 0 for one that has not been set.
func mtuOf(code ib.MTU) MTU {
	if !code.Valid() {
		return 0
	}
	return MTU(code.Bytes())
}

// PortState is a port's logical state, which says whether it can carry traffic.
type PortState uint8

// These are the logical states of a port.
const (
	PortDown   PortState = iota + 1 // there is no link
	PortInit                        // the link is up, and waits for a subnet manager
	PortArmed                       // a subnet manager has configured the port
	PortActive                      // the port carries traffic
)

// String names the state as ibstat does, such as "Active".
func (s PortState) String() string {
	if s < PortDown || s > PortActive {
		return fmt.Sprintf("state %d", uint8(s))
	}
	return ib.PortState(s).String()
}

// Access is a set of access rights to memory, with the values of ibv_access_flags. The local
// adapter may always read.
type Access uint32

// These are the access rights. A region with RemoteWrite or RemoteAtomic needs LocalWrite too.
const (
	LocalWrite   Access = 1 << iota // receives, RDMA reads and atomics may put their results there
	RemoteWrite                     // peers may write
	RemoteRead                      // peers may read
	RemoteAtomic                    // peers may do atomics
	BindWindows                     // windows may be bound to the region

	remoteRights = RemoteWrite | RemoteRead | RemoteAtomic
	allRights    = LocalWrite | remoteRights | BindWindows
)

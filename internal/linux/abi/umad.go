package abi

import (
	"github.com/verbena-ib/verbena/internal/ib"
)

// MADABI is IB_USER_MAD_ABI_VERSION, the version of umadN's interface (rdma/ib_user_mad.h).
const MADABI = 5

// These are the ioctls of umadN.
const (
	RegisterAgent   = 0xc01c1b01 // IB_USER_MAD_REGISTER_AGENT
	UnregisterAgent = 0x40041b02 // IB_USER_MAD_UNREGISTER_AGENT
	EnablePKey      = 0x1b03     // IB_USER_MAD_ENABLE_PKEY
	RegisterAgent2  = 0xc0281b04 // IB_USER_MAD_REGISTER_AGENT2
)

// AgentID identifies a MAD agent within one open umadN.
type AgentID uint32

// MADHeader is struct ib_user_mad_hdr, which precedes each MAD that is read or written.
type MADHeader struct {
	Agent        AgentID `c:"id"`
	Status       uint32  `c:"status"` // an errno
	Timeout      uint32  `c:"timeout_ms"`
	Retries      uint32  `c:"retries"`
	Length       uint32  `c:"length"` // in bytes
	QPN          Big32   `c:"qpn"`
	QKey         Big32   `c:"qkey"`
	LID          Big16   `c:"lid"`
	SL           ib.SL   `c:"sl"`
	PathBits     uint8   `c:"path_bits"`
	Global       uint8   `c:"grh_present"`
	GIDIndex     uint8   `c:"gid_index"`
	HopLimit     uint8   `c:"hop_limit"`
	TrafficClass uint8   `c:"traffic_class"`
	GID          ib.GID  `c:"gid"`
	FlowLabel    Big32   `c:"flow_label"`
	PKeyIndex    uint16  `c:"pkey_index"`
	_            [6]byte
}

// MADHeaderSize is the size of a MADHeader. OldMADHeaderSize is that of struct
// ib_user_mad_hdr_old, which ends before PKeyIndex.
const (
	MADHeaderSize    = 64
	OldMADHeaderSize = 56
)

// MADRegReq is struct ib_user_mad_reg_req, the argument of RegisterAgent, without the byte that
// pads its end.
type MADRegReq struct {
	ID      AgentID   `c:"id"`
	Methods [2]uint64 `c:"method_mask"`
	QPN     uint8     `c:"qpn"`
	Class   uint8     `c:"mgmt_class"`
	Version uint8     `c:"mgmt_class_version"`
	OUI     [3]byte   `c:"oui"`
	RMPP    uint8     `c:"rmpp_version"`
}

// MADRegReq2 is struct ib_user_mad_reg_req2, the argument of RegisterAgent2.
type MADRegReq2 struct {
	ID      AgentID `c:"id"`
	QPN     ib.QPN  `c:"qpn"`
	Class   uint8   `c:"mgmt_class"`
	Version uint8   `c:"mgmt_class_version"`
	_       uint16
	Flags   uint32    `c:"flags"`
	Methods [2]uint64 `c:"method_mask"`
	OUI     uint32    `c:"oui"`
	RMPP    uint8     `c:"rmpp_version"`
	_       [3]byte
}

// UserRMPP is IB_USER_MAD_USER_RMPP, the only flag of a Registration2. It says that the program
// segments and reassembles its own MADs.
const UserRMPP = 1

// MADRegReq2FlagsOffset is the offset of Flags in a Registration2.
const MADRegReq2FlagsOffset = 12

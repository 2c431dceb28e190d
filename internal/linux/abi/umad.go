package abi

import (
	"github.com/verbena-ib/verbena/internal/ib"
)

// MADABI is the version of the interface of umadN (rdma/ib_user_mad.h).
const MADABI = 5

// The ioctls of umadN.
const (
	RegisterAgent   = 0xc01c1b01
	UnregisterAgent = 0x40041b02
	EnablePKey      = 0x1b03
	RegisterAgent2  = 0xc0281b04
)

// AgentID numbers the agents of one open file.
type AgentID uint32

// MADHeader is struct ib_user_mad_hdr.
type MADHeader struct {
	Agent                            AgentID
	Status, Timeout, Retries, Length uint32 // an errno, milliseconds, a count and bytes
	QPN, QKey                        Big32
	LID                              Big16
	SL                               ib.SL
	PathBits                         uint8
	Global                           uint8
	GIDIndex, HopLimit, TrafficClass uint8
	GID                              ib.GID
	FlowLabel                        Big32
	PKeyIndex                        uint16
	_                                [6]byte
}

// The sizes of a MADHeader, and of its form that ends before PKeyIndex.
const (
	MADHeaderSize    = 64
	OldMADHeaderSize = 56
)

// Registration is struct ib_user_mad_reg_req.
type Registration struct {
	ID                  AgentID
	Methods             [2]uint64
	QPN, Class, Version uint8
	OUI                 [3]byte
	RMPP                uint8
}

// Registration2 is struct ib_user_mad_reg_req2.
type Registration2 struct {
	ID             AgentID
	QPN            ib.QPN
	Class, Version uint8
	_              uint16
	Flags          uint32
	Methods        [2]uint64
	OUI            uint32
	RMPP           uint8
	_              [3]byte
}

// UserRMPP is the one flag of a Registration2: the program deals with segments itself.
const UserRMPP = 1

// Registration2FlagsAt is where its flags are.
const Registration2FlagsAt = 12

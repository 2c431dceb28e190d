//go:build linux

package nldev

import (
	"github.com/mdlayher/netlink"
)

// The message types.
const (
	family       netlink.HeaderType = 5 << 10
	getDevice                       = family + 1
	getPort                         = family + 5
	getSystem                       = family + 6
	getResources                    = family + 9
	getChardev                      = family + 15
)

// The attributes.
const (
	attrDevice = iota + 1
	attrName
	attrPort
	attrCaps
	attrFirmware
	attrNodeGUID
	attrSystemGUID
	attrPrefix
	attrLID
	attrSMLID
	attrLMC
	attrState
	attrPhys
	attrNodeType
	attrNetnsShared = 66
	attrProtocol    = 67
	attrChardevType = 69
	attrChardevName = 70
	attrChardevABI  = 71
	attrChardev     = 72
	attrDriver      = 73
	attrCopyOnFork  = 93
)

// The attributes of resources.
const (
	attrSummary = 15 // then its entry, name and count
	attrQPs     = 19
	attrQPN     = 21
	attrDestQPN = 22
	attrRecvPSN = 23
	attrSendPSN = 24
	attrMigrate = 25
	attrType    = 26
	attrQPState = 27
	attrPID     = 28
	attrClient  = 29
	attrSpace   = 32
	attrSource  = 33 // then the destination
	attrDepth   = 37
	attrUsers   = 38
	attrRKey    = 42
	attrLKey    = 43
	attrLength  = 45
	attrPDN     = 60
	attrCQN     = 61
	attrMRN     = 62
	attrIDN     = 63
	attrCtxN    = 64
	attrSRQN    = 90
)

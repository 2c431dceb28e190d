//go:build linux

package nldev

import (
	"github.com/mdlayher/netlink"
)

// These are the types of request: RDMA_NLDEV_CMD_*, with RDMA_NL_NLDEV in the high bits.
const (
	family netlink.HeaderType = 5 << 10

	cmdGet           = family + 1
	cmdPortGet       = family + 5
	cmdSysGet        = family + 6
	cmdResGet        = family + 9
	cmdResQPGet      = family + 10
	cmdResCMIDGet    = family + 11
	cmdResCQGet      = family + 12
	cmdResMRGet      = family + 13
	cmdResPDGet      = family + 14
	cmdGetChardev    = family + 15
	cmdStatGet       = family + 17
	cmdResCtxGet     = family + 22
	cmdResSRQGet     = family + 23
	cmdStatGetStatus = family + 24

	// These need CAP_NET_ADMIN.
	cmdSet          = family + 2
	cmdNewLink      = family + 3
	cmdDelLink      = family + 4
	cmdSysSet       = family + 7
	cmdStatSet      = family + 16
	cmdStatDel      = family + 18
	cmdResQPGetRaw  = family + 19
	cmdResCQGetRaw  = family + 20
	cmdResMRGetRaw  = family + 21
	cmdResSRQGetRaw = family + 25
	cmdNewDev       = family + 26
	cmdDelDev       = family + 27
)

// These are the attributes of devices and ports: RDMA_NLDEV_ATTR_*.
const (
	attrDevIndex       = 1
	attrDevName        = 2
	attrPortIndex      = 3
	attrCapFlags       = 4
	attrFWVersion      = 5
	attrNodeGUID       = 6
	attrSysImageGUID   = 7
	attrSubnetPrefix   = 8
	attrLID            = 9
	attrSMLID          = 10
	attrLMC            = 11
	attrPortState      = 12
	attrPortPhysState  = 13
	attrDevNodeType    = 14
	attrNetdevIndex    = 50
	attrNetdevName     = 51
	attrDevProtocol    = 67
	attrChardevType    = 69
	attrChardevName    = 70
	attrChardevABI     = 71
	attrChardev        = 72
	attrUverbsDriverID = 73
)

// These are the attributes of the RDMA subsystem as a whole: RDMA_NLDEV_SYS_ATTR_*.
const (
	attrNetnsMode          = 66
	attrCopyOnFork         = 93
	attrPrivilegedQKeyMode = 96
)

// These are the attributes of counters: RDMA_NLDEV_ATTR_STAT_*.
const (
	attrStatMode                = 74
	attrStatRes                 = 75
	attrStatCounterID           = 79
	attrStatHWCounters          = 80
	attrStatHWCounterEntry      = 81
	attrStatHWCounterEntryName  = 82
	attrStatHWCounterEntryValue = 83
	attrStatHWCounterIndex      = 94
)

// These are the attributes that nest resources: RDMA_NLDEV_ATTR_RES_*. Each type has a table, which
// holds an entry for each resource.
const (
	attrResSummary      = 15
	attrResSummaryEntry = 16
	attrResQP           = 19
	attrResQPEntry      = 20
	attrResCMID         = 30
	attrResCMIDEntry    = 31
	attrResCQ           = 35
	attrResCQEntry      = 36
	attrResMR           = 40
	attrResMREntry      = 41
	attrResPD           = 46
	attrResPDEntry      = 47
	attrResCtx          = 86
	attrResCtxEntry     = 87
	attrResSRQ          = 88
	attrResSRQEntry     = 89
)

// These are the attributes within those entries: RDMA_NLDEV_ATTR_RES_*.
const (
	attrResSummaryEntryName = 17
	attrResSummaryEntryCurr = 18
	attrResLQPN             = 21
	attrResRQPN             = 22
	attrResRQPSN            = 23
	attrResSQPSN            = 24
	attrResPathMigState     = 25
	attrResType             = 26
	attrResState            = 27
	attrResPID              = 28
	attrResKernName         = 29
	attrResPS               = 32
	attrResSrcAddr          = 33
	attrResDstAddr          = 34
	attrResCQE              = 37
	attrResUseCnt           = 38
	attrResRKey             = 42
	attrResLKey             = 43
	attrResMRLen            = 45
	attrResPDN              = 60
	attrResCQN              = 61
	attrResMRN              = 62
	attrResCMIDN            = 63
	attrResCtxN             = 64
	attrResSRQN             = 90
)

package abi

import "github.com/verbena-ib/verbena/internal/ib"

// These are what a uverbs device says about its driver, so that rdma-core loads the rxe provider.
const (
	DriverRXE   = 14 // RDMA_DRIVER_RXE
	ProviderABI = 2  // RXE_UVERBS_ABI_VERSION
	VerbsABI    = 6  // IB_USER_VERBS_ABI_VERSION
)

// Firmware is the firmware version that every adapter reports, and FirmwareNumber is the same
// version as query_device encodes it.
const (
	Firmware       = "1.0.0"
	FirmwareNumber = 1 << 32
)

// commonCaps is the capabilities that every adapter reports, from enum
// ib_uverbs_device_cap_flags.
const commonCaps = 1<<1 | // BAD_PKEY_CNTR
	1<<2 | // BAD_QKEY_CNTR
	1<<4 | // AUTO_PATH_MIG
	1<<5 | // CHANGE_PHY_PORT
	1<<6 | // UD_AV_PORT_ENFORCE
	1<<7 | // CURR_QP_STATE_MOD
	1<<10 | // PORT_ACTIVE_EVENT
	1<<11 | // SYS_IMAGE_GUID
	1<<12 | // RC_RNR_NAK_GEN
	1<<21 // MEM_MGT_EXTENSIONS

// DeviceCaps returns the capabilities that an adapter with the given limits reports.
func DeviceCaps(limits *ib.Limits) uint64 {
	const (
		srqResize   = 1 << 13       // SRQ_RESIZE
		windows     = 1<<17 | 1<<24 // MEM_WINDOW and MEM_WINDOW_TYPE_2B
		atomicWrite = 1 << 40       // ATOMIC_WRITE
	)
	caps := uint64(commonCaps)
	if limits.SRQs > 0 {
		caps |= srqResize
	}
	if limits.MWs > 0 {
		caps |= windows
	}
	if limits.Atomics {
		caps |= atomicWrite
	}
	return caps
}

// DeviceNumber is the major and minor number of a character device.
type DeviceNumber struct{ Major, Minor uint32 }

// Encode returns the number as the dev_t that stat and netlink report.
func (n DeviceNumber) Encode() uint64 {
	return uint64(n.Minor&0xff | n.Major<<8 | (n.Minor&^0xff)<<12)
}

const (
	miscMajor       = 10
	infiniBandMajor = 231
	dynamicMajor    = 511 // one that Linux might have allocated
)

// UverbsNumber returns the device number of /dev/infiniband/uverbsN.
func UverbsNumber(index int) DeviceNumber {
	const baseMinor = 192
	return DeviceNumber{Major: infiniBandMajor, Minor: baseMinor + uint32(index)}
}

// UmadNumber returns the device number of /dev/infiniband/umadN.
func UmadNumber(index int) DeviceNumber { return madNumber(index, 0) }

// ISSMNumber returns the device number of /dev/infiniband/issmN.
func ISSMNumber(index int) DeviceNumber { return madNumber(index, 1) }

// madNumber returns a number from one of the two blocks of minors that umad and issm have. As on
// Linux, the first 64 ports have fixed numbers, and the rest continue under another major.
func madNumber(index, block int) DeviceNumber {
	const fixedMinors, dynamicMinors = 64, 1024
	if index < fixedMinors {
		return DeviceNumber{Major: infiniBandMajor, Minor: uint32(block*fixedMinors + index)}
	}
	return DeviceNumber{Major: dynamicMajor, Minor: uint32(block*dynamicMinors + index - fixedMinors)}
}

// CMNumber returns the device number of /dev/infiniband/rdma_cm, which is a misc device.
func CMNumber() DeviceNumber { return DeviceNumber{Major: miscMajor, Minor: 122} }

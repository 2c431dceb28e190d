package abi

// What a device says of its driver, so that rdma-core loads the rxe provider.
const (
	DriverRXE   = 14
	ProviderABI = 2
	VerbsABI    = 6
)

// DeviceNumber is the major and minor number of a character device.
type DeviceNumber struct{ Major, Minor uint32 }

// Encode returns the number as stat and netlink give it.
func (n DeviceNumber) Encode() uint64 {
	return uint64(n.Minor&0xff | n.Major<<8 | (n.Minor&^0xff)<<12)
}

// UverbsNumber returns the number of /dev/infiniband/uverbsN.
func UverbsNumber(index int) DeviceNumber { return DeviceNumber{231, 192 + uint32(index)} }

// UmadNumber returns the number of /dev/infiniband/umadN.
func UmadNumber(index int) DeviceNumber { return madNumber(index, 0) }

// ISSMNumber returns the number of /dev/infiniband/issmN.
func ISSMNumber(index int) DeviceNumber { return madNumber(index, 1) }

// madNumber goes on under another major number where the fixed ones end, as Linux does.
func madNumber(index, kind int) DeviceNumber {
	const fixed, dynamic = 64, 1024
	if index < fixed {
		return DeviceNumber{231, uint32(kind*fixed + index)}
	}
	return DeviceNumber{511, uint32(kind*dynamic + index - fixed)}
}

// CMNumber returns the number of /dev/infiniband/rdma_cm, a miscellaneous device.
func CMNumber() DeviceNumber { return DeviceNumber{10, 122} }

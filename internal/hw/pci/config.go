package pci

import "encoding/binary"

// BARSize is the size of a function's one region of memory.
const BARSize = 32 << 20

// BAR returns the address of that region. Nothing is there, but ibdev2netdev tells functions apart by it.
func (f *Function) BAR() uint64 { return 0x1b<<40 + uint64(f.Bus)*BARSize }

// Config returns the function's configuration space: a header of type 0, and the PCI Express capability.
func (f *Function) Config() []byte {
	const (
		memoryAndBusMaster = 0x0006 // in the command register
		hasCapabilities    = 0x0010 // in the status register
		prefetchable64     = 0xc    // in a BAR
		express            = 0x60   // where that capability is
		expressID          = 0x10
		endpointVersion2   = 2
	)
	link := uint16(f.Link.Lanes)<<4 | uint16(f.Link.Generation)
	space := make([]byte, 256)
	for offset, value := range map[int]uint16{
		0x00:           uint16(f.Vendor),
		0x02:           uint16(f.Device),
		0x04:           memoryAndBusMaster,
		0x06:           hasCapabilities,
		0x0a:           Class >> 8,
		0x2c:           uint16(f.Vendor), // of the subsystem
		0x2e:           uint16(f.Device),
		0x34:           express,
		express:        expressID,
		express + 0x02: endpointVersion2,
		express + 0x0c: link,                      // Link Capabilities
		express + 0x12: link,                      // Link Status
		express + 0x2c: 2<<f.Link.Generation - 2,  // Link Capabilities 2: a bit for each speed
		express + 0x30: uint16(f.Link.Generation), // Link Control 2: the target speed
	} {
		binary.LittleEndian.PutUint16(space[offset:], value)
	}
	binary.LittleEndian.PutUint64(space[0x10:], f.BAR()|prefetchable64)
	return space
}

//go:build linux

package nldev

import (
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/linux/sysfs"
)

// systemRecord says that fork needs no care, which is so as nothing is pinned.
func systemRecord(e *netlink.AttributeEncoder) {
	e.Uint8(attrNetnsShared, 1)
	e.Uint8(attrCopyOnFork, 1)
}

func putDeviceName(e *netlink.AttributeEncoder, d *device.Device) {
	e.Uint32(attrDevice, d.ID)
	e.String(attrName, d.Name)
}

func putDeviceAndPort(e *netlink.AttributeEncoder, d *device.Device, port ib.PortNum) {
	putDeviceName(e, d)
	e.Uint32(attrPort, uint32(port))
}

func deviceRecord(d *device.Device) attrWriter {
	return func(e *netlink.AttributeEncoder) {
		node := d.Adapter.Node
		putDeviceAndPort(e, d, node.NumPorts())
		e.Uint64(attrCaps, abi.DeviceCaps)
		e.String(attrFirmware, abi.Firmware)
		e.Uint64(attrNodeGUID, uint64(node.GUID))
		e.Uint64(attrSystemGUID, uint64(node.SystemGUID))
		e.Uint8(attrNodeType, uint8(node.Type))
		e.String(attrProtocol, "ib")
	}
}

func portRecord(d *device.Device, p *fabric.Port) attrWriter {
	return func(e *netlink.AttributeEncoder) {
		s := p.Settings()
		putDeviceAndPort(e, d, p.Num)
		e.Uint64(attrCaps, uint64(p.Caps()))
		e.Uint64(attrPrefix, uint64(s.Prefix))
		e.Uint32(attrLID, uint32(s.LID))
		e.Uint32(attrSMLID, uint32(s.SMLID))
		e.Uint8(attrLMC, uint8(s.LMC))
		e.Uint8(attrState, uint8(s.State))
		e.Uint8(attrPhys, uint8(p.Phys()))
	}
}

func findChardev(s target) ([]attrWriter, error) {
	for _, d := range append(sysfs.Devices(s.device), sysfs.CMDevice()) {
		if string(d.Kind) != s.chardev {
			continue
		}
		if d.Port == nil || d.Port == s.port {
			return []attrWriter{func(e *netlink.AttributeEncoder) {
				e.Uint64(attrChardev, d.Number.Encode())
				e.Uint64(attrChardevABI, d.ABI)
				if e.String(attrChardevName, d.Name); d.Kind == sysfs.Uverbs {
					e.Uint32(attrDriver, abi.DriverRXE)
				}
			}}, nil
		}
	}
	return nil, unix.ENOENT
}

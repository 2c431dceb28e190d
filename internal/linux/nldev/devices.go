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

// putDeviceName writes the attributes that identify a device.
func putDeviceName(e *netlink.AttributeEncoder, d *device.Device) {
	e.Uint32(attrDevIndex, d.ID)
	e.String(attrDevName, d.Name)
}

// getDevices describes the target's device or, for a dump, each of the host's.
func getDevices(
	h *device.Host, t target, dump bool, describe func(*device.Device) attrWriter,
) (messages []attrWriter, err error) {
	if !dump {
		if t.device == nil {
			return nil, unix.EINVAL
		}
		return []attrWriter{describe(t.device)}, nil
	}
	for _, d := range h.Devices() {
		messages = append(messages, describe(d))
	}
	return messages, nil
}

func describeDevice(d *device.Device) attrWriter {
	return func(e *netlink.AttributeEncoder) {
		node := d.Adapter.Node
		putDeviceName(e, d)
		e.Uint32(attrPortIndex, uint32(node.NumPorts())) // for a device, this is its last port
		e.Uint64(attrCapFlags, abi.DeviceCaps(&d.Adapter.Limits))
		e.String(attrFWVersion, abi.Firmware)
		e.Uint64(attrNodeGUID, uint64(node.GUID))
		e.Uint64(attrSysImageGUID, uint64(node.SystemGUID))
		e.Uint8(attrDevNodeType, uint8(node.Type))
		if node.LinkLayer == ib.Ethernet {
			e.String(attrDevProtocol, "roce")
		} else {
			e.String(attrDevProtocol, "ib")
		}
	}
}

// getPorts describes the target's port or, for a dump, each port of its device.
func getPorts(t target, dump bool) (messages []attrWriter, err error) {
	if t.device == nil || (!dump && t.port == nil) {
		return nil, unix.EINVAL
	}
	for _, p := range t.device.Adapter.Node.EndPorts() {
		if dump || p == t.port {
			messages = append(messages, describePort(t.device, p))
		}
	}
	return messages, nil
}

func describePort(d *device.Device, p *fabric.Port) attrWriter {
	return func(e *netlink.AttributeEncoder) {
		s := p.Settings()
		putDeviceName(e, d)
		e.Uint32(attrPortIndex, uint32(p.Num))
		if p.IsEthernet() {
			name, index := p.Interface()
			e.Uint32(attrNetdevIndex, uint32(index))
			e.String(attrNetdevName, name)
		} else {
			e.Uint64(attrCapFlags, uint64(p.Caps()))
			e.Uint64(attrSubnetPrefix, uint64(s.Prefix))
			e.Uint32(attrLID, uint32(s.LID))
			e.Uint32(attrSMLID, uint32(s.SMLID))
			e.Uint8(attrLMC, uint8(s.LMC))
		}
		e.Uint8(attrPortState, uint8(s.State))
		e.Uint8(attrPortPhysState, uint8(p.Phys()))
	}
}

// getChardev describes the character device of the target's type that serves its adapter or port.
// rdma_cm serves them all, so it needs neither.
func getChardev(t target) ([]attrWriter, error) {
	for _, d := range append(sysfs.Devices(t.device), sysfs.CMDevice()) {
		servesPort := d.Port == nil || d.Port == t.port
		if string(d.Kind) != t.chardev || !servesPort {
			continue
		}
		put := func(e *netlink.AttributeEncoder) {
			e.Uint64(attrChardev, d.Number.Encode())
			e.Uint64(attrChardevABI, d.ABI)
			e.String(attrChardevName, d.Name)
			if d.Kind == sysfs.Uverbs {
				e.Uint32(attrUverbsDriverID, abi.DriverRXE)
			}
		}
		return []attrWriter{put}, nil
	}
	return nil, unix.ENOENT
}

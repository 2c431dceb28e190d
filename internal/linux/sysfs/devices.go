//go:build linux

package sysfs

import (
	"fmt"
	"slices"

	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/linux/abi"
)

// Kind is a kind of character device, by the start of its name.
type Kind string

// These are the kinds that Linux has in /dev/infiniband.
const (
	Uverbs Kind = "uverbs"
	Umad   Kind = "umad"
	ISSM   Kind = "issm"
	CM     Kind = "rdma_cm"
)

// Device is a character device in /dev/infiniband.
type Device struct {
	Kind    Kind
	Name    string // such as "umad0"
	Number  abi.DeviceNumber
	ABI     uint64         // the version of its interface
	Adapter *device.Device // nil for rdma_cm
	Port    *fabric.Port   // nil unless it is for one port
}

// CMDevice returns rdma_cm, the one device that is for all of a host's adapters.
func CMDevice() *Device {
	return &Device{Kind: CM, Name: string(CM), Number: abi.CMNumber(), ABI: abi.CMABI}
}

// Devices returns the character devices of an adapter: its uverbsN, a umadN for each port, and an issmN
// for each of InfiniBand. A nil adapter has none.
func Devices(d *device.Device) []*Device {
	if d == nil {
		return nil
	}
	var all []*Device
	add := func(kind Kind, n int, number abi.DeviceNumber, version uint64, port *fabric.Port) {
		name := fmt.Sprint(kind, n)
		all = append(all, &Device{Kind: kind, Name: name, Number: number, ABI: version, Adapter: d, Port: port})
	}
	add(Uverbs, d.Index, abi.UverbsNumber(d.Index), abi.ProviderABI, nil)
	for i, port := range d.Ports() {
		n := d.FirstPort + i
		add(Umad, n, abi.UmadNumber(n), abi.MADABI, port)
		if !port.IsEthernet() {
			add(ISSM, n, abi.ISSMNumber(n), abi.MADABI, port)
		}
	}
	return all
}

func devicesOf(adapters []*device.Device) (all []*Device) {
	for _, d := range adapters {
		all = append(all, Devices(d)...)
	}
	return all
}

// allDevices returns the host's character devices.
func (h Host) allDevices() []*Device { return append(devicesOf(h.Devices()), CMDevice()) }

// deviceFiles is /dev/infiniband.
func (h Host) deviceFiles() entries {
	files := entries{}
	for _, d := range h.allDevices() {
		files[d.Name] = d
	}
	return files
}

// devicesByNumber is /sys/dev/char.
func (h Host) devicesByNumber() entries {
	links := entries{}
	for _, d := range h.allDevices() {
		links[fmt.Sprintf("%d:%d", d.Number.Major, d.Number.Minor)] = Link(d.sysfsPath())
	}
	return links
}

// classDir is a directory such as /sys/class/infiniband_mad, which links to each device of some kinds.
func (h Host) classDir(version int, kinds ...Kind) Dir {
	return func() entries {
		files := entries{"abi_version": text("%d", version)}
		for _, d := range h.allDevices() {
			if slices.Contains(kinds, d.Kind) {
				files[d.Name] = Link(d.sysfsPath())
			}
		}
		return files
	}
}

// charDevicesDir has the directories of an adapter's devices of some kinds.
func charDevicesDir(adapter *device.Device, kinds ...Kind) Dir {
	return func() entries {
		dirs := entries{}
		for _, d := range Devices(adapter) {
			if slices.Contains(kinds, d.Kind) {
				dirs[d.Name] = d.sysfsDir()
			}
		}
		return dirs
	}
}

func (d *Device) class() string {
	switch d.Kind {
	case Uverbs:
		return "infiniband_verbs"
	case CM:
		return "misc"
	default:
		return "infiniband_mad"
	}
}

func (d *Device) sysfsPath() string {
	parent := "/sys/devices/virtual"
	if d.Adapter != nil {
		parent = functionPath(d.Adapter)
	}
	return parent + "/" + d.class() + "/" + d.Name
}

// sysfsDir is the directory at sysfsPath.
func (d *Device) sysfsDir() Dir {
	files := entries{
		"dev":       text("%d:%d", d.Number.Major, d.Number.Minor),
		"uevent":    text("MAJOR=%d\nMINOR=%d\nDEVNAME=infiniband/%s", d.Number.Major, d.Number.Minor, d.Name),
		"subsystem": Link("/sys/class/" + d.class()),
	}
	if d.Adapter != nil {
		files["ibdev"] = text("%s", d.Adapter.Name)
		files["device"] = Link(functionPath(d.Adapter))
	}
	if d.Port != nil {
		files["port"] = text("%d", d.Port.Num)
	} else {
		files["abi_version"] = text("%d", d.ABI)
	}
	return staticDir(files)
}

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

// The kinds.
const (
	Uverbs Kind = "uverbs"
	Umad   Kind = "umad"
	ISSM   Kind = "issm"
	CM     Kind = "rdma_cm"
)

// Device is a character device in /dev/infiniband.
type Device struct {
	Kind    Kind
	Name    string
	Number  abi.DeviceNumber
	ABI     uint64
	Adapter *device.Device
	Port    *fabric.Port // unless it is for a whole adapter
}

// CMDevice returns the one device that is for all of a host's adapters.
func CMDevice() *Device {
	return &Device{Kind: CM, Name: string(CM), Number: abi.CMNumber(), ABI: abi.CMABI}
}

// Devices returns those of an adapter, which may be nil.
func Devices(d *device.Device) []*Device {
	if d == nil {
		return nil
	}
	all := []*Device{{Uverbs, fmt.Sprint(Uverbs, d.Index), abi.UverbsNumber(d.Index), abi.ProviderABI, d, nil}}
	for i, p := range d.Ports() {
		n := d.FirstPort + i
		all = append(all,
			&Device{Umad, fmt.Sprint(Umad, n), abi.UmadNumber(n), abi.MADABI, d, p},
			&Device{ISSM, fmt.Sprint(ISSM, n), abi.ISSMNumber(n), abi.MADABI, d, p})
	}
	return all
}

func devicesOf(adapters []*device.Device) (all []*Device) {
	for _, d := range adapters {
		all = append(all, Devices(d)...)
	}
	return all
}

// classDir adds a directory for each device of some kinds to other entries.
func classDir(adapters []*device.Device, others entries, kinds ...Kind) Dir {
	return func() entries {
		for _, d := range devicesOf(adapters) {
			if !slices.Contains(kinds, d.Kind) {
				continue
			}
			files := entries{"ibdev": text("%s", d.Adapter.Name), "dev": text("%d:%d", d.Number.Major, d.Number.Minor)}
			if others[d.Name] = staticDir(files); d.Port != nil {
				files["port"] = text("%d", d.Port.Num)
			} else {
				files["abi_version"] = text("%d", d.ABI)
			}
		}
		return others
	}
}

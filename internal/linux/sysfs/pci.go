//go:build linux

package sysfs

// This file has an adapter's PCI function, its bus and its driver.

import (
	"fmt"
	"os"
	"strings"

	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/hw/pci"
)

func rootBusName(d *device.Device) string { return "pci" + d.Adapter.PCI.BusName() }

func rootBusPath(d *device.Device) string { return "/sys/devices/" + rootBusName(d) }

func functionPath(d *device.Device) string { return rootBusPath(d) + "/" + d.Adapter.PCI.Address() }

// buses is /sys/bus.
func (h Host) buses() entries {
	functions := entries{}
	drivers := entries{}
	bound := map[string]entries{}
	for _, d := range h.Devices() {
		f := &d.Adapter.PCI
		if bound[f.Driver] == nil {
			bound[f.Driver] = entries{"module": Link("/sys/module/" + f.Driver)}
			drivers[f.Driver] = staticDir(bound[f.Driver])
		}
		functions[f.Address()] = Link(functionPath(d))
		bound[f.Driver][f.Address()] = Link(functionPath(d))
	}
	return entries{"pci": sharedDir(entries{"devices": sharedDir(functions), "drivers": sharedDir(drivers)})}
}

// busLinks is /sys/class/pci_bus.
func (h Host) busLinks() entries {
	links := entries{}
	for _, d := range h.Devices() {
		name := d.Adapter.PCI.BusName()
		links[name] = Link(rootBusPath(d) + "/pci_bus/" + name)
	}
	return links
}

// rootBusDir is /sys/devices/pciDOMAIN:BUS.
func (h Host) rootBusDir(d *device.Device) Dir {
	return func() entries {
		f := &d.Adapter.PCI
		bus := staticDir(entries{
			"cpuaffinity":     File(func() string { return localCPUs(f).Mask() }),
			"cpulistaffinity": File(func() string { return string(localCPUs(f)) }),
			"device":          Link(rootBusPath(d)),
			"subsystem":       Link("/sys/class/pci_bus"),
		})
		return entries{f.Address(): h.functionDir(d), "pci_bus": staticDir(entries{f.BusName(): bus})}
	}
}

// functionDir is the directory that an adapter's "device" leads to. It has no modalias: by that, libibverbs
// would offer an adapter with Mellanox's ids to any of Mellanox's providers that a program is linked with.
func (h Host) functionDir(d *device.Device) Dir {
	return func() entries {
		f := &d.Adapter.PCI
		speed := text("%.1f GT/s PCIe", f.Link.Generation.GTps())
		return entries{
			"vendor":             text("0x%04x", f.Vendor),
			"device":             text("0x%04x", f.Device),
			"subsystem_vendor":   text("0x%04x", f.Vendor),
			"subsystem_device":   text("0x%04x", f.Device),
			"class":              text("0x%06x", pci.Class),
			"revision":           text("0x00"),
			"enable":             text("1"),
			"irq":                text("0"),
			"config":             Bytes(f.Config),
			"resource":           File(func() string { return resources(f) }),
			"uevent":             File(func() string { return functionEvent(f) }),
			"numa_node":          text("%d", f.NUMANode),
			"local_cpus":         File(func() string { return localCPUs(f).Mask() }),
			"local_cpulist":      File(func() string { return string(localCPUs(f)) }),
			"current_link_speed": speed,
			"max_link_speed":     speed,
			"current_link_width": text("%d", f.Link.Lanes),
			"max_link_width":     text("%d", f.Link.Lanes),
			"driver":             Link("/sys/bus/pci/drivers/" + f.Driver),
			"subsystem":          Link("/sys/bus/pci"),
			"infiniband":         staticDir(entries{d.Name: adapterDir(d)}),
			"infiniband_verbs":   charDevicesDir(d, Uverbs),
			"infiniband_mad":     charDevicesDir(d, Umad, ISSM),
			"net":                h.netDir(d),
		}
	}
}

// localCPUs returns those that a function was given, else those of its NUMA node if the machine has
// that, and else all.
func localCPUs(f *pci.Function) pci.CPUList {
	if f.LocalCPUs != "" {
		return f.LocalCPUs
	}
	for _, name := range []string{fmt.Sprintf("node/node%d/cpulist", f.NUMANode), "cpu/online"} {
		text, _ := os.ReadFile("/sys/devices/system/" + name) // a missing one is no list
		if list, err := pci.ParseCPUList(string(text)); err == nil {
			return list
		}
	}
	return "0"
}

// resources lists the start, the end and the flags of a function's six BARs and its ROM.
func resources(f *pci.Function) string {
	const (
		line           = "0x%016x 0x%016x 0x%016x"
		prefetchable64 = 0x14220c // the IORESOURCE_ flags of such memory
		unused         = 6
	)
	first := fmt.Sprintf(line, f.BAR(), f.BAR()+pci.BARSize-1, prefetchable64)
	return first + strings.Repeat(fmt.Sprintf("\n"+line, 0, 0, 0), unused)
}

func modalias(f *pci.Function) string {
	return fmt.Sprintf("pci:v%08[1]Xd%08[2]Xsv%08[1]Xsd%08[2]Xbc%02[3]Xsc%02[4]Xi00",
		f.Vendor, f.Device, pci.Class>>16, pci.Class>>8&0xff)
}

func functionEvent(f *pci.Function) string {
	ids := fmt.Sprintf("%04X:%04X", f.Vendor, f.Device)
	return fmt.Sprintf("DRIVER=%s\nPCI_CLASS=%X\nPCI_ID=%s\nPCI_SUBSYS_ID=%s\nPCI_SLOT_NAME=%s\nMODALIAS=%s",
		f.Driver, pci.Class, ids, ids, f.Address(), modalias(f))
}

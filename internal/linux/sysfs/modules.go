//go:build linux

package sysfs

import (
	"fmt"
	"slices"
	"strings"

	"github.com/verbena-ib/verbena/internal/core/device"
)

// module is one of the kernel modules that Linux would have loaded for what Verbena serves.
type module struct {
	name    string
	holders []string // the modules that use it
}

// moduleSize is the size that each is said to have. lsmod insists on one.
const moduleSize = 65536

// modules returns a host's modules, each before those that it uses.
func (h Host) modules() []module {
	var ipoib []string
	if h.Space != nil {
		ipoib = []string{"ib_ipoib"}
	}
	var all []module
	for _, name := range ipoib {
		all = append(all, module{name: name})
	}
	all = append(all,
		module{name: "rdma_ucm"},
		module{name: "rdma_cm", holders: []string{"rdma_ucm"}},
		module{name: "ib_cm", holders: append([]string{"rdma_cm"}, ipoib...)},
		module{name: "ib_umad"},
		module{name: "ib_uverbs", holders: []string{"rdma_ucm"}},
	)
	core := module{name: "ib_core"}
	for _, m := range all {
		core.holders = append(core.holders, m.name)
	}
	all = append(all, core)
	for _, d := range h.Devices() {
		driver := d.Adapter.PCI.Driver
		if !slices.ContainsFunc(all, func(m module) bool { return m.name == driver }) {
			all = append(all, module{name: driver})
		}
	}
	return all
}

// moduleDirs is /sys/module.
func (h Host) moduleDirs() entries {
	dirs := entries{}
	for _, m := range h.modules() {
		dirs[m.name] = h.moduleDir(m)
	}
	return dirs
}

func (h Host) moduleDir(m module) Dir {
	return func() entries {
		holders := entries{}
		for _, name := range m.holders {
			holders[name] = Link("/sys/module/" + name)
		}
		files := entries{
			"initstate": text("live"),
			"coresize":  text("%d", moduleSize),
			"refcnt":    text("%d", len(holders)),
			"holders":   staticDir(holders),
		}
		if slices.ContainsFunc(h.Devices(), func(d *device.Device) bool { return d.Adapter.PCI.Driver == m.name }) {
			files["drivers"] = staticDir(entries{"pci:" + m.name: Link("/sys/bus/pci/drivers/" + m.name)})
		}
		return files
	}
}

// ProcModules returns /proc/modules, given the machine's.
func (h Host) ProcModules(machine string) string {
	var b strings.Builder
	modules := h.modules()
	for _, m := range modules {
		holders := "-"
		if m.holders != nil {
			holders = strings.Join(m.holders, ",") + ","
		}
		fmt.Fprintf(&b, "%s %d %d %s Live 0x%016x\n", m.name, moduleSize, len(m.holders), holders, 0)
	}
	for line := range strings.Lines(machine) {
		name, _, _ := strings.Cut(line, " ")
		if !slices.ContainsFunc(modules, func(m module) bool { return m.name == name }) {
			b.WriteString(line)
		}
	}
	return b.String()
}

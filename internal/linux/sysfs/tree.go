//go:build linux

// Package sysfs is what a host's programs see under /sys/class/infiniband* and
// /dev/infiniband. Looking things up needs the fabric's Loop held.
package sysfs

import (
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/linux/netns"
)

// Node is a Dir, a File, a Setting or a *Device.
type Node interface{ isNode() }

// Dir returns a directory's entries.
type Dir func() map[string]Node

// File returns a file's line.
type File func() string

// WritableFile is a file that can be written, and read if it has a File.
type WritableFile struct {
	File
	Set func(value string) error
}

// Host is a host, and its namespaces if it has any.
type Host struct {
	*device.Host
	Space *netns.Space
}

func (Dir) isNode()     {}
func (table) isNode()   {}
func (File) isNode()    {}
func (*Device) isNode() {}

// Served reports whether an absolute path is Verbena's to answer. That
// includes paths that it has nothing at, so real adapters stay out of sight.
func Served(path string, namespaces bool) bool {
	under := func(dir string) bool { return strings.HasPrefix(path+"/", dir+"/") }
	// What the class directories link to lies below each adapter's PCI device.
	belowDevice := under("/sys/devices") && (strings.Contains(path+"/", "/infiniband/") ||
		strings.Contains(path, "/infiniband_") || strings.Contains(path, "/misc/rdma_cm"))
	return strings.HasPrefix(path, "/sys/class/infiniband") || under("/dev/infiniband") || under("/sys/class/misc/rdma_cm") ||
		belowDevice || namespaces && under("/sys/class/net")
}

// Lookup returns what a host has at a served path.
func (h Host) Lookup(path string) (Node, error) {
	node := h.root()
	for name := range strings.SplitSeq(path[1:], "/") {
		switch dir := node.(type) {
		case Dir:
			node = dir()[name]
		case table:
			node = dir.file(name)
		default:
			return nil, unix.ENOTDIR
		}
		if node == nil {
			return nil, unix.ENOENT
		}
	}
	if t, ok := node.(table); ok {
		return Dir(t.files), nil
	}
	return node, nil
}

type entries = map[string]Node

func staticDir(e entries) Dir { return func() entries { return e } }

func text(format string, args ...any) File {
	return func() string { return fmt.Sprintf(format, args...) }
}

func (h Host) root() Node {
	adapters := entries{}
	for _, d := range h.Devices() {
		adapters[d.Name] = h.adapterDir(d)
	}
	return staticDir(entries{
		"sys": staticDir(entries{"class": staticDir(entries{
			"infiniband":       staticDir(adapters),
			"misc":             staticDir(entries{"rdma_cm": staticDir(entries{"abi_version": text("%d", abi.CMABI), "dev": text("%d:%d", abi.CMNumber().Major, abi.CMNumber().Minor)})}),
			"net":              h.netDir(nil),
			"infiniband_verbs": classDir(h.Devices(), entries{"abi_version": text("%d", abi.VerbsABI)}, Uverbs),
			"infiniband_mad":   classDir(h.Devices(), entries{"abi_version": text("%d", abi.MADABI)}, Umad, ISSM),
		})}),
		"dev": staticDir(entries{"infiniband": Dir(func() entries {
			files := entries{string(CM): CMDevice()}
			for _, d := range devicesOf(h.Devices()) {
				files[d.Name] = d
			}
			return files
		})}),
	})
}

func (h Host) deviceDir(d *device.Device) Dir {
	return func() entries {
		own := []*device.Device{d}
		return entries{
			"infiniband": staticDir(entries{d.Name: staticDir(entries{})}), "net": h.netDir(d),
			"infiniband_verbs": classDir(own, entries{}, Uverbs), "infiniband_mad": classDir(own, entries{}, Umad, ISSM),
		}
	}
}

func (h Host) adapterDir(d *device.Device) Dir {
	return func() entries {
		node, ports := d.Adapter.Node, entries{}
		for _, p := range node.EndPorts() {
			ports[strconv.Itoa(int(p.Num))] = portDir(p)
		}
		return entries{
			"node_type": text("%d: CA", ib.NodeCA), "node_desc": text("%s", node.Description),
			"node_guid": text("%s", node.GUID.Colons()), "sys_image_guid": text("%s", node.SystemGUID.Colons()),
			"fw_ver": text(abi.Firmware), "hw_rev": text("0x0"), "hca_type": text("Verbena"), "board_id": text("Verbena"),
			"ports": staticDir(ports), "device": h.deviceDir(d),
		}
	}
}

func portDir(p *fabric.Port) Dir {
	return func() entries {
		s, rate := p.Settings(), p.Rate()
		state := [...]string{ib.PortDown: "DOWN", ib.PortInit: "INIT", ib.PortArmed: "ARMED", ib.PortActive: "ACTIVE"}[s.State]
		return entries{
			"lid": text("%#x", uint16(s.LID)), "lid_mask_count": text("%d", s.LMC),
			"sm_lid": text("%#x", uint16(s.SMLID)), "sm_sl": text("%d", s.SMSL),
			"state": text("%d: %s", s.State, state), "phys_state": text("%d: %[1]v", p.Phys()),
			"rate":     text("%g Gb/sec (%dX %v)", rate.Gbps(), rate.Width, rate.Speed),
			"cap_mask": text("0x%08x", uint32(p.Caps())), "link_layer": text("InfiniBand"), "has_smi": text("1"),
			"gids": gidsDir(p), "pkeys": pkeysDir(p), "counters": countersDir(p),
		}
	}
}

// table is a directory of numbered files. libibumad opens every one, time and
// again, so one is found without making the others.
type table struct {
	size  uint16
	entry func(uint16) fmt.Stringer
}

func (t table) file(name string) Node {
	i, err := strconv.ParseUint(name, 10, 16)
	if err != nil || uint16(i) >= t.size || strconv.FormatUint(i, 10) != name {
		return nil
	}
	return text("%v", t.entry(uint16(i)))
}

func (t table) files() entries {
	files := entries{}
	for i := range t.size {
		name := strconv.Itoa(int(i))
		files[name] = t.file(name)
	}
	return files
}

func gidsDir(p *fabric.Port) table {
	return table{fabric.GIDTableSize, func(i uint16) fmt.Stringer {
		if i == 0 {
			return p.GID()
		}
		return ib.GID{}
	}}
}

func pkeysDir(p *fabric.Port) table {
	return table{fabric.PKeyTableSize, func(i uint16) fmt.Stringer { return p.PKey(i) }}
}

func countersDir(p *fabric.Port) Dir {
	return func() entries {
		files := entries{}
		for c := range ib.NumCounters {
			files[c.String()] = File(func() string { return strconv.FormatUint(p.Counters()[c], 10) })
		}
		return files
	}
}

//go:build linux

package sysfs

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/hw/pci"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/abi"
)

// adapterLinks is /sys/class/infiniband.
func (h Host) adapterLinks() entries {
	links := entries{}
	for _, d := range h.Devices() {
		links[d.Name] = Link(functionPath(d) + "/infiniband/" + d.Name)
	}
	return links
}

// adapterDir is the directory that such a link leads to.
func adapterDir(d *device.Device) Dir {
	return func() entries {
		node := d.Adapter.Node
		ports := entries{}
		for _, p := range node.EndPorts() {
			ports[strconv.Itoa(int(p.Num))] = portDir(d, p)
		}
		return entries{
			"node_type":      text("%d: CA", ib.NodeCA),
			"node_desc":      descriptionFile(d),
			"node_guid":      text("%s", node.GUID.Colons()),
			"sys_image_guid": text("%s", node.SystemGUID.Colons()),
			"fw_ver":         text(abi.Firmware),
			"hw_rev":         text("0x0"),
			"hca_type":       typeFile(&d.Adapter.PCI),
			"board_id":       text("Verbena"),
			"ports":          staticDir(ports),
			"device":         Link(functionPath(d)),
			"subsystem":      Link("/sys/class/infiniband"),
			"uevent":         text("NAME=%s", d.Name),
		}
	}
}

// typeFile names the adapter's model, as its driver would.
func typeFile(f *pci.Function) File {
	if f.Vendor == pci.Mellanox {
		return text("MT%d", f.Device)
	}
	return text("Verbena")
}

// descriptionFile is the adapter's NodeDescription.
func descriptionFile(d *device.Device) WritableFile {
	set := func(value string) error {
		d.Adapter.SetDescription(ib.PlainDescription(strings.TrimSuffix(value, "\n")))
		return nil
	}
	return WritableFile{File: text("%s", d.Adapter.Node.Description), Set: set}
}

// portDir is /sys/class/infiniband/NAME/ports/N.
func portDir(d *device.Device, p *fabric.Port) Dir {
	return func() entries {
		p.Refresh()
		s := p.Settings()
		rate := p.Rate()
		stateNames := [...]string{
			ib.PortDown:   "DOWN",
			ib.PortInit:   "INIT",
			ib.PortArmed:  "ARMED",
			ib.PortActive: "ACTIVE",
		}
		return entries{
			"lid":            text("%#x", uint16(s.LID)),
			"lid_mask_count": text("%d", s.LMC),
			"sm_lid":         text("%#x", uint16(s.SMLID)),
			"sm_sl":          text("%d", s.SMSL),
			"state":          text("%d: %s", s.State, stateNames[s.State]),
			"phys_state":     text("%d: %[1]v", p.Phys()),
			"rate":           text("%g Gb/sec (%dX %v)", rate.Gbps(), rate.Width, rate.Speed),
			"cap_mask":       text("0x%08x", uint32(p.Caps())),
			"link_layer":     text("%v", p.Node.LinkLayer),
			"has_smi":        text("%d", abi.Flag(!p.IsEthernet())),
			"gid_attrs":      gidAttributesDir(p),
			"gids":           gidsDir(p),
			"pkeys":          pkeysDir(p),
			"counters":       countersDir(p),
			"hw_counters":    hwCountersDir(d, p.Num),
		}
	}
}

// table is a directory of numbered files. libibumad opens every one, time and
// again, so one is found without making the others.
type table struct {
	size  uint16
	entry func(uint16) fmt.Stringer
}

// file returns nil unless the name is an index, without leading zeros.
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
	return table{size: uint16(p.NumGIDs()), entry: func(i uint16) fmt.Stringer { return p.GIDEntry(uint8(i)).GID }}
}

// gidAttributesDir has the type and the network interface of each GID. Linux also lists the entries that have
// none, and fails a read of those.
func gidAttributesDir(p *fabric.Port) Dir {
	return func() entries {
		types, interfaces := entries{}, entries{}
		for i := range uint8(p.NumGIDs()) {
			entry := p.GIDEntry(i)
			if entry.IsEmpty() {
				continue
			}
			types[fmt.Sprint(i)] = text("%v", entry.Type)
			if p.IsEthernet() {
				name, _ := p.Interface()
				interfaces[fmt.Sprint(i)] = text("%s", name)
			}
		}
		return entries{"types": staticDir(types), "ndevs": staticDir(interfaces)}
	}
}

func pkeysDir(p *fabric.Port) table {
	return table{size: uint16(p.Node.NumPKeys()), entry: func(i uint16) fmt.Stringer { return p.PKey(i) }}
}

func countersDir(p *fabric.Port) Dir {
	return func() entries {
		files := entries{}
		for c := range ib.NumCounters {
			if c.InSysfs() {
				files[c.String()] = File(func() string {
					return strconv.FormatUint(min(p.Counters()[c], c.SysfsLimit()), 10)
				})
			}
		}
		return files
	}
}

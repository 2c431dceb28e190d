//go:build linux

package sysfs

import (
	"fmt"
	"strconv"

	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/abi"
)

// adapterDir is /sys/class/infiniband/NAME.
func (h Host) adapterDir(d *device.Device) Dir {
	return func() entries {
		node := d.Adapter.Node
		ports := entries{}
		for _, p := range node.EndPorts() {
			ports[strconv.Itoa(int(p.Num))] = portDir(p)
		}
		return entries{
			"node_type":      text("%d: CA", ib.NodeCA),
			"node_desc":      text("%s", node.Description),
			"node_guid":      text("%s", node.GUID.Colons()),
			"sys_image_guid": text("%s", node.SystemGUID.Colons()),
			"fw_ver":         text(abi.Firmware),
			"hw_rev":         text("0x0"),
			"hca_type":       text("Verbena"),
			"board_id":       text("Verbena"),
			"ports":          staticDir(ports),
			"device":         h.deviceDir(d),
		}
	}
}

// deviceDir is an adapter's "device", which on Linux is a link to its PCI function. Programs use
// it to find an adapter's interfaces and character devices.
func (h Host) deviceDir(d *device.Device) Dir {
	return func() entries {
		own := []*device.Device{d}
		return entries{
			"infiniband":       staticDir(entries{d.Name: staticDir(entries{})}),
			"net":              h.netDir(d),
			"infiniband_verbs": classDir(own, entries{}, Uverbs),
			"infiniband_mad":   classDir(own, entries{}, Umad, ISSM),
		}
	}
}

// portDir is /sys/class/infiniband/NAME/ports/N.
func portDir(p *fabric.Port) Dir {
	return func() entries {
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
			"link_layer":     text("InfiniBand"),
			"has_smi":        text("1"),
			"gids":           gidsDir(p),
			"pkeys":          pkeysDir(p),
			"counters":       countersDir(p),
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
	return table{size: fabric.GIDTableSize, entry: func(i uint16) fmt.Stringer {
		if i == 0 {
			return p.GID()
		}
		return ib.GID{}
	}}
}

func pkeysDir(p *fabric.Port) table {
	return table{size: fabric.PKeyTableSize, entry: func(i uint16) fmt.Stringer { return p.PKey(i) }}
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

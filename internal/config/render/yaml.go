package render

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"

	"github.com/verbena-ib/verbena/internal/config/fault"
	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/hw/pci"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/sm/partition"
)

// hex is a number that is written in hexadecimal.
type hex uint64

func (h hex) MarshalYAML() (any, error) {
	return &yaml.Node{Kind: yaml.ScalarNode, Value: fmt.Sprintf("%#x", uint64(h))}, nil
}

// These types have the keys of a fabric file, in the order in which they are written.
type (
	yamlPartition struct {
		Name                string
		PKey                hex
		IPoIB, First        bool     `yaml:",omitempty"`
		MTU                 int      `yaml:",omitempty"`
		Limited, Full, None []string `yaml:",flow,omitempty"`
	}
	yamlInterface struct {
		Port      string
		PKey      hex            `yaml:",omitempty"`
		Mode      string         `yaml:",omitempty"`
		Addresses []netip.Prefix `yaml:",flow,omitempty"`
	}
	yamlHost struct {
		Name     string
		Adapters []yamlNode
	}
	yamlNode struct {
		Name        string
		GUID        hex
		SystemGUID  hex `yaml:"system_guid,omitempty"`
		PortGUID    hex `yaml:"port_guid,omitempty"`
		VendorID    hex `yaml:"vendor_id,omitempty"`
		DeviceID    hex `yaml:"device_id,omitempty"`
		Description string
		LinkLayer   string `yaml:"link_layer,omitempty"`
		Managed     *bool  `yaml:",omitempty"`
		LID         ib.LID `yaml:",omitempty"`
		LMC         ib.LMC `yaml:",omitempty"`
		Rate        string
		MTU         int         `yaml:",omitempty"`
		Limits      *yamlLimits `yaml:",omitempty"`
		PCI         yamlPCI     `yaml:",flow,omitempty"`
		Ports       yamlPorts
	}
	yamlPCI struct {
		VendorID  hex          `yaml:"vendor_id,omitempty"`
		Driver    string       `yaml:",omitempty"`
		NUMANode  pci.NUMANode `yaml:"numa_node,omitempty"`
		LocalCPUs pci.CPUList  `yaml:"local_cpus,omitempty"`
		LinkSpeed float64      `yaml:"link_speed,omitempty"`
		LinkWidth pci.Lanes    `yaml:"link_width,omitempty"`
	}
	yamlPort struct {
		GUID hex    `yaml:",omitempty"`
		LID  ib.LID `yaml:",omitempty"`
		LMC  ib.LMC `yaml:",omitempty"`
		Rate string `yaml:",omitempty"`
		MTU  int    `yaml:",omitempty"`
	}
	yamlLimits ib.Limits
	yamlPorts  []yamlPort
	yamlCable  [2]string
)

// MarshalYAML writes a list on one line, or just the number of ports if there is no more to say.
func (p yamlPorts) MarshalYAML() (any, error) {
	if !slices.ContainsFunc(p, func(p yamlPort) bool { return p != yamlPort{} }) {
		return len(p), nil
	}
	list := new(yaml.Node)
	err := list.Encode([]yamlPort(p))
	list.Style = yaml.FlowStyle
	return list, err
}

// MarshalYAML writes both ends on one line.
func (c yamlCable) MarshalYAML() (any, error) {
	list := &yaml.Node{Kind: yaml.SequenceNode, Style: yaml.FlowStyle}
	for _, place := range c {
		list.Content = append(list.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: place})
	}
	return list, nil
}

// MarshalYAML writes the limits that are lower than the largest adapter's.
func (l *yamlLimits) MarshalYAML() (any, error) {
	mapping := &yaml.Node{Kind: yaml.MappingNode}
	largest := topology.LimitKeys(new(hca.FullLimits()))
	for i, key := range topology.LimitKeys((*ib.Limits)(l)) {
		if text := limitText(key); text != limitText(largest[i]) {
			mapping.Content = append(mapping.Content,
				&yaml.Node{Kind: yaml.ScalarNode, Value: key.Name},
				&yaml.Node{Kind: yaml.ScalarNode, Value: text})
		}
	}
	return mapping, nil
}

func limitText(key topology.LimitKey) string {
	if key.Feature != nil {
		return strconv.FormatBool(*key.Feature)
	}
	return strconv.Itoa(*key.Number)
}

func newYAMLPCI(s pci.Settings) yamlPCI {
	return yamlPCI{
		VendorID:  hex(s.Vendor),
		Driver:    s.Driver,
		NUMANode:  s.NUMANode,
		LocalCPUs: s.LocalCPUs,
		LinkSpeed: s.Link.Generation.GTps(),
		LinkWidth: s.Link.Lanes,
	}
}

// omitDefault returns a GUID, or 0 if it is the one that the loader would fill in.
func omitDefault(guid, usual ib.GUID) hex {
	if guid == usual {
		return 0
	}
	return hex(guid)
}

func yamlNodes(nodes []*topology.Node) (all []yamlNode) {
	for _, n := range nodes {
		rate := n.Ports[0].Rate
		y := yamlNode{
			Name:        n.Name,
			GUID:        hex(n.GUID),
			SystemGUID:  omitDefault(n.SystemGUID, n.GUID),
			PortGUID:    omitDefault(n.Port0.GUID, n.GUID),
			Description: n.Description,
			LID:         n.Port0.LID,
			LMC:         n.Port0.LMC,
			Rate:        rate.String(),
			Limits:      (*yamlLimits)(n.Limits),
			PCI:         newYAMLPCI(n.PCI),
		}
		// A switch's own key is the only one that gives the MTU of its port 0.
		mtu := topology.End{Node: n, Port: 1}.Addressed().MTUCap()
		if mtu != ib.MTU4096 {
			y.MTU = mtu.Bytes()
		}
		if n.Model != n.UsualModel() {
			y.VendorID = hex(n.Model.Vendor)
			y.DeviceID = hex(n.Model.Device)
		}
		if n.LinkLayer == ib.Ethernet {
			y.LinkLayer = "ethernet"
		}
		if n.BasePort0 {
			y.Managed = new(false)
		}
		for _, p := range n.Ports {
			port := yamlPort{GUID: hex(p.GUID), LID: p.LID, LMC: p.LMC}
			if p.Rate != rate {
				port.Rate = p.Rate.String()
			}
			if p.MTUCap() != mtu {
				port.MTU = p.MTUCap().Bytes()
			}
			y.Ports = append(y.Ports, port)
		}
		all = append(all, y)
	}
	return all
}

// yamlPartitions returns the entries for a policy. A port's last mention counts, and an entry's
// lists are read in the order limited, full, none. So a definition whose members come in another
// order takes several entries.
func yamlPartitions(policy partition.Policy) (all []yamlPartition) {
	for _, d := range policy {
		y := yamlPartition{Name: d.Name, PKey: hex(d.PKey), First: d.First}
		if g := d.Broadcast(); g != nil {
			y.IPoIB = true
			y.MTU = g.MTU.Value.Bytes()
		}
		for _, m := range d.Members {
			if y.hasListAfter(m.Membership) {
				all = append(all, y)
				y = yamlPartition{Name: y.Name, PKey: y.PKey, First: y.First}
			}
			y.add(m)
		}
		all = append(all, y)
	}
	return all
}

// hasListAfter reports whether the entry has members that are read after those of a membership.
func (y *yamlPartition) hasListAfter(m partition.Membership) bool {
	switch m {
	case partition.Limited:
		return y.Full != nil || y.None != nil
	case partition.Full:
		return y.None != nil
	default:
		return false
	}
}

func (y *yamlPartition) add(m partition.Member) {
	name := cmp.Or(string(m.Class), m.GUID.String())
	switch m.Membership {
	case partition.Limited:
		y.Limited = append(y.Limited, name)
	case partition.Full:
		y.Full = append(y.Full, name)
	case partition.None:
		y.None = append(y.None, name)
	}
}

func writeYAML(b *bytes.Buffer, f *topology.Fabric) error {
	var hosts []yamlHost
	for _, h := range f.Hosts {
		hosts = append(hosts, yamlHost{Name: h.Name, Adapters: yamlNodes(h.Adapters)})
	}
	place := f.Places().OfPort
	var cables []yamlCable
	for _, c := range f.Cables {
		cables = append(cables, yamlCable{place(c[0]), place(c[1])})
	}
	var interfaces []yamlInterface
	for _, i := range f.Interfaces {
		y := yamlInterface{Port: place(i.Port), PKey: hex(i.PKey), Addresses: i.Addresses}
		if i.Connected {
			y.Mode = "connected"
		}
		interfaces = append(interfaces, y)
	}
	var faults []fault.Settings
	for _, f := range f.Faults {
		faults = append(faults, f.Settings)
	}
	b.WriteString("version: 1\n")
	return errors.Join(
		writeList(b, "hosts", hosts),
		writeList(b, "switches", yamlNodes(f.Switches)),
		writeList(b, "routers", yamlNodes(f.Routers)),
		writeList(b, "cables", cables),
		writeList(b, "partitions", yamlPartitions(f.Partitions)),
		writeList(b, "ipoib", interfaces),
		writeList(b, "faults", faults),
	)
}

// writeList writes a key of the file, unless its list is empty. An encoder keeps all that it has
// written, in over a hundred times the space, so each gets only a few entries.
func writeList[Entry any](b *bytes.Buffer, key string, entries []Entry) error {
	const entriesAtOnce = 16
	heading := []byte(key + ":\n")
	if len(entries) > 0 {
		b.Write(heading)
	}
	var text bytes.Buffer
	for some := range slices.Chunk(entries, entriesAtOnce) {
		text.Reset()
		encoder := yaml.NewEncoder(&text)
		encoder.SetIndent(2)
		if err := encoder.Encode(map[string][]Entry{key: some}); err != nil {
			return err
		}
		if err := encoder.Close(); err != nil {
			return err
		}
		b.Write(bytes.TrimPrefix(text.Bytes(), heading))
	}
	return nil
}

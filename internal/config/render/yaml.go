package render

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/verbena-ib/verbena/internal/config/fault"
	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/sm/partition"
)

// hex is a number that is written in hexadecimal.
type hex uint64

func (h hex) MarshalYAML() (any, error) {
	return &yaml.Node{Kind: yaml.ScalarNode, Value: fmt.Sprintf("%#x", uint64(h))}, nil
}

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
		Managed     *bool  `yaml:",omitempty"`
		LID         ib.LID `yaml:",omitempty"`
		LMC         ib.LMC `yaml:",omitempty"`
		Rate        string
		Ports       yamlPorts
	}
	yamlPort struct {
		GUID hex    `yaml:",omitempty"`
		LID  ib.LID `yaml:",omitempty"`
		LMC  ib.LMC `yaml:",omitempty"`
		Rate string `yaml:",omitempty"`
	}
	yamlPorts []yamlPort
	yamlCable [2]string
)

// MarshalYAML gives just their number, if there is no more to say.
func (p yamlPorts) MarshalYAML() (any, error) {
	if !slices.ContainsFunc(p, func(p yamlPort) bool { return p != yamlPort{} }) {
		return len(p), nil
	}
	list := new(yaml.Node)
	err := list.Encode([]yamlPort(p))
	list.Style = yaml.FlowStyle
	return list, err
}

func (c yamlCable) MarshalYAML() (any, error) {
	list := &yaml.Node{Kind: yaml.SequenceNode, Style: yaml.FlowStyle}
	for _, place := range c {
		list.Content = append(list.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: place})
	}
	return list, nil
}

// omitDefault returns a GUID, or 0 if it is the one that goes without saying.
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
			Name: n.Name, GUID: hex(n.GUID), SystemGUID: omitDefault(n.SystemGUID, n.GUID), PortGUID: omitDefault(n.Port0.GUID, n.GUID),
			Description: n.Description, LID: n.Port0.LID, LMC: n.Port0.LMC, Rate: rate.String(),
		}
		if n.Model != n.UsualModel() {
			y.VendorID, y.DeviceID = hex(n.Model.Vendor), hex(n.Model.Device)
		}
		if n.BasePort0 {
			y.Managed = new(false)
		}
		for _, p := range n.Ports {
			port := yamlPort{GUID: hex(p.GUID), LID: p.LID, LMC: p.LMC}
			if p.Rate != rate {
				port.Rate = p.Rate.String()
			}
			y.Ports = append(y.Ports, port)
		}
		all = append(all, y)
	}
	return all
}

// yamlPartitions starts a new entry where the members are not in the order of the keys, as the later counts.
func yamlPartitions(policy partition.Policy) (all []yamlPartition) {
	for _, d := range policy {
		y := yamlPartition{Name: d.Name, PKey: hex(d.PKey), First: d.First}
		if g := d.Broadcast(); g != nil {
			y.IPoIB, y.MTU = true, g.MTU.Value.Bytes()
		}
		for _, m := range d.Members {
			if m.Membership == partition.Limited && y.Full != nil || m.Membership != partition.None && y.None != nil {
				all, y = append(all, y), yamlPartition{Name: y.Name, PKey: y.PKey, First: y.First}
			}
			list := [...]*[]string{partition.None: &y.None, partition.Limited: &y.Limited, partition.Full: &y.Full}[m.Membership]
			*list = append(*list, cmp.Or(string(m.Class), m.GUID.String()))
		}
		all = append(all, y)
	}
	return all
}

func writeYAML(b *bytes.Buffer, f *topology.Fabric) error {
	var hosts []yamlHost
	for _, h := range f.Hosts {
		hosts = append(hosts, yamlHost{h.Name, yamlNodes(h.Adapters)})
	}
	places := f.Places()
	place := func(e topology.End) string { return fmt.Sprintf("%s/%d", places[e.Node], e.Port) }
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
		if err := errors.Join(encoder.Encode(map[string][]Entry{key: some}), encoder.Close()); err != nil {
			return err
		}
		b.Write(bytes.TrimPrefix(text.Bytes(), heading))
	}
	return nil
}

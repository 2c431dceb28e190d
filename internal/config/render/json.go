package render

import (
	"bytes"
	"encoding/json"

	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/ib"
)

// These types are the shape of the JSON, which the manual documents. Fields may only be added.
type (
	jsonFabric struct {
		Version  int        `json:"version"`
		Hosts    []jsonHost `json:"hosts"`
		Switches []jsonNode `json:"switches"`
		Routers  []jsonNode `json:"routers"`
		Links    []jsonLink `json:"links"`
	}
	jsonHost struct {
		Name     string     `json:"name"`
		Adapters []jsonNode `json:"adapters"`
	}
	jsonNode struct {
		Name        string     `json:"name"`
		Place       string     `json:"place"`
		GUID        string     `json:"guid"`
		SystemGUID  string     `json:"system_guid"`
		VendorID    uint32     `json:"vendor_id"`
		DeviceID    uint16     `json:"device_id"`
		Description string     `json:"description"`
		LinkLayer   string     `json:"link_layer"`
		Ports       []jsonPort `json:"ports"`
	}
	jsonPort struct {
		Number ib.PortNum `json:"number"`
		Place  string     `json:"place"`
		GUID   string     `json:"guid"`
		LID    ib.LID     `json:"lid"`
		LMC    ib.LMC     `json:"lmc"`
		Rate   string     `json:"rate"`
		MTU    int        `json:"mtu"`
		Peer   *string    `json:"peer"`
	}
	jsonLink struct {
		Ends          [2]string `json:"ends"`
		Rate          string    `json:"rate"`
		SupportedRate string    `json:"supported_rate"`
	}
)

// jsonWriter knows the places of a fabric's nodes, and the peers of their ports.
type jsonWriter struct {
	places topology.Places
	peers  map[topology.End]topology.End
}

func writeJSON(b *bytes.Buffer, f *topology.Fabric) error {
	w := jsonWriter{places: f.Places(), peers: f.Peers()}
	all := jsonFabric{
		Version:  1,
		Hosts:    []jsonHost{},
		Switches: w.nodes(f.Switches),
		Routers:  w.nodes(f.Routers),
		Links:    []jsonLink{},
	}
	for _, h := range f.Hosts {
		all.Hosts = append(all.Hosts, jsonHost{Name: h.Name, Adapters: w.nodes(h.Adapters)})
	}
	rates := f.ActiveRates()
	for _, c := range f.Cables {
		all.Links = append(all.Links, jsonLink{
			Ends:          [2]string{w.places.OfPort(c[0]), w.places.OfPort(c[1])},
			Rate:          rates[c[0]].String(),
			SupportedRate: c.Rate().String(),
		})
	}
	encoder := json.NewEncoder(b)
	encoder.SetIndent("", "  ")
	return encoder.Encode(all)
}

func (w jsonWriter) nodes(nodes []*topology.Node) []jsonNode {
	all := []jsonNode{}
	for _, n := range nodes {
		node := jsonNode{
			Name:        n.Name,
			Place:       w.places[n],
			GUID:        n.GUID.String(),
			SystemGUID:  n.SystemGUID.String(),
			VendorID:    n.Model.Vendor,
			DeviceID:    n.Model.Device,
			Description: n.Description,
			LinkLayer:   "infiniband",
		}
		if n.LinkLayer == ib.Ethernet {
			node.LinkLayer = "ethernet"
		}
		for i := range n.Ports {
			node.Ports = append(node.Ports, w.port(topology.End{Node: n, Port: ib.PortNum(i + 1)}))
		}
		all = append(all, node)
	}
	return all
}

func (w jsonWriter) port(e topology.End) jsonPort {
	port := jsonPort{
		Number: e.Port,
		Place:  w.places.OfPort(e),
		GUID:   e.Addressed().GUID.String(),
		LID:    e.Addressed().LID,
		LMC:    e.Addressed().LMC,
		Rate:   e.Spec().Rate.String(),
		MTU:    e.Spec().MTUCap().Bytes(),
	}
	if peer, isCabled := w.peers[e]; isCabled {
		port.Peer = new(w.places.OfPort(peer))
	}
	return port
}

package mad

import (
	"bytes"
	"cmp"
	"context"
	"fmt"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
	"github.com/verbena-ib/verbena/verbs"
)

// query sends a request and returns the response. A bad status is an error.
func (c *Client) query(ctx context.Context, to verbs.LID, m *wire.MAD) (*wire.MAD, error) {
	op := fmt.Sprintf("ask LID %d for attribute %#x", to, uint16(m.Attribute()))
	response, err := c.call(ctx, to, m)
	if err != nil {
		return nil, failed(op, err)
	}
	if status := response.MAD().Status(); status != wire.StatusOK {
		return nil, failed(op, Status(status))
	}
	return response.MAD(), nil
}

// querySMA gets an attribute from a node's subnet management agent.
func (c *Client) querySMA(ctx context.Context, at verbs.LID, attr wire.Attribute, port verbs.PortNum) ([]byte, error) {
	m, err := c.query(ctx, at, wire.NewMAD(wire.ClassSubnet, wire.MethodGet, attr, uint32(port)))
	if err != nil {
		return nil, err
	}
	return (*wire.SMP)(m).Data()[:], nil
}

// queryPMA gets a port's counters from a node's performance management agent.
func (c *Client) queryPMA(ctx context.Context, at verbs.LID, attr wire.Attribute, port verbs.PortNum) ([]byte, error) {
	request := wire.NewMAD(wire.ClassPerformance, wire.MethodGet, attr, 0)
	wire.Pack(request[wire.CountersAt:], &wire.PortCounters{Port: ib.PortNum(port)})
	m, err := c.query(ctx, at, request)
	if err != nil {
		return nil, err
	}
	return m[wire.CountersAt:], nil
}

// NodeType is the kind of a node.
type NodeType uint8

// These are the kinds of node, with the values that NodeInfo has.
const (
	Adapter NodeType = iota + 1 // a channel adapter
	Switch
	Router
)

// Node holds a node's NodeInfo and NodeDescription attributes.
type Node struct {
	Type                       NodeType
	Description                string
	GUID, SystemGUID, PortGUID verbs.GUID
	Ports                      int           // the number of physical ports
	LocalPort                  verbs.PortNum // the port that the request arrived at
	VendorID                   uint32
	DeviceID                   uint16
}

// Node asks the node at a LID to describe itself.
func (c *Client) Node(ctx context.Context, at verbs.LID) (Node, error) {
	data, err := c.querySMA(ctx, at, wire.AttrNodeInfo, 0)
	if err != nil {
		return Node{}, err
	}
	info := wire.Unpack[wire.NodeInfo](data)
	node := Node{
		Type:       NodeType(info.Type),
		GUID:       verbs.GUID(info.NodeGUID),
		SystemGUID: verbs.GUID(info.SystemGUID),
		PortGUID:   verbs.GUID(info.PortGUID),
		Ports:      int(info.Ports),
		LocalPort:  verbs.PortNum(info.LocalPort),
		VendorID:   info.Model.Vendor,
		DeviceID:   info.Model.Device,
	}
	data, err = c.querySMA(ctx, at, wire.AttrNodeDescription, 0)
	if err != nil {
		return node, err
	}
	description, _, _ := bytes.Cut(data, []byte{0})
	node.Description = string(description)
	return node, nil
}

// Port holds the main fields of a port's PortInfo attribute. On a switch, only port 0 has LIDs.
type Port struct {
	State      verbs.PortState
	LID, SMLID verbs.LID // the port's base LID, and that of its subnet manager
	LMC        uint8     // the port has 2^LMC LIDs
	MTU        verbs.MTU // the active MTU
	Gbps       float64   // the link's nominal rate, in Gb/s
}

// Port asks the node at a LID about one of its ports.
func (c *Client) Port(ctx context.Context, at verbs.LID, num verbs.PortNum) (Port, error) {
	data, err := c.querySMA(ctx, at, wire.AttrPortInfo, num)
	if err != nil {
		return Port{}, err
	}
	info := wire.Unpack[wire.PortInfo](data)
	return Port{
		State: verbs.PortState(info.State),
		LID:   verbs.LID(info.LID),
		SMLID: verbs.LID(info.SMLID),
		LMC:   uint8(info.LMC),
		MTU:   verbs.MTU(info.NeighborMTU.Bytes()),
		Gbps:  info.Rate().Gbps(),
	}, nil
}

// Counters holds a port's performance counters. The traffic is from PortCountersExtended, and
// includes packets' headers. The errors are from PortCounters, where they stop at 255 or 65,535.
type Counters struct {
	SentBytes, ReceivedBytes     uint64
	SentPackets, ReceivedPackets uint64
	SymbolErrors, LinkDowned     uint64
	ReceiveErrors, SendDiscards  uint64
}

// Counters asks the node at a LID for the counters of one of its ports.
func (c *Client) Counters(ctx context.Context, at verbs.LID, num verbs.PortNum) (Counters, error) {
	const wordSize = 4
	data, err := c.queryPMA(ctx, at, wire.AttrPortCounters, num)
	if err != nil {
		return Counters{}, err
	}
	errs := wire.Unpack[wire.PortCounters](data).Values
	data, err = c.queryPMA(ctx, at, wire.AttrPortCountersExtended, num)
	if err != nil {
		return Counters{}, err
	}
	traffic := wire.Unpack[wire.PortCountersExtended](data).Values
	return Counters{
		SentBytes:       wordSize * traffic[ib.SentWords],
		ReceivedBytes:   wordSize * traffic[ib.ReceivedWords],
		SentPackets:     traffic[ib.SentPackets],
		ReceivedPackets: traffic[ib.ReceivedPackets],
		SymbolErrors:    errs[ib.SymbolErrors],
		LinkDowned:      errs[ib.LinkDowned],
		ReceiveErrors:   errs[ib.ReceiveErrors],
		SendDiscards:    errs[ib.SendDiscards],
	}, nil
}

// PathRecord is the subnet administrator's description of a path between two ports.
type PathRecord struct {
	Path verbs.Path // for an address handle or a QP on the client's port
	PKey verbs.PKey // a partition that both ports are in
	MTU  verbs.MTU  // the smallest MTU along the path
	Gbps float64    // the rate of its slowest link, in Gb/s
}

// Path asks the subnet administrator for a reversible path from the client's port to a GID. The
// path is within the given partition, or within any if that is 0.
func (c *Client) Path(ctx context.Context, to verbs.GID, partition verbs.PKey) (PathRecord, error) {
	port, err := c.localPort()
	if err != nil {
		return PathRecord{}, err
	}
	want := wire.PathRecord{
		SGID:       ib.GID(port.GID),
		DGID:       ib.GID(to),
		PKey:       ib.PKey(partition),
		Paths:      1,
		Reversible: true,
	}
	components := wire.PathSGID | wire.PathDGID | wire.PathPaths | wire.PathReversible
	if partition != 0 {
		components |= wire.PathPKey
	}
	request := wire.NewQuery(wire.MethodGet, wire.AttrPathRecord, &want, components)
	m, err := c.query(ctx, cmp.Or(port.SMLID, port.LID), request)
	if err != nil {
		return PathRecord{}, err
	}
	r := wire.Unpack[wire.PathRecord](m[wire.SAHeaderSize:])
	return PathRecord{
		Path: verbs.Path{
			Port:         c.port,
			LID:          verbs.LID(r.DLID),
			SL:           verbs.SL(r.SL),
			PathBits:     uint8(verbs.LID(r.SLID) - port.LID),
			StaticRate:   uint8(r.Rate.Value),
			Global:       r.HopLimit > 1, // the path leaves the subnet
			GID:          verbs.GID(r.DGID),
			HopLimit:     r.HopLimit,
			TrafficClass: r.TrafficClass,
			FlowLabel:    r.FlowLabel,
		},
		PKey: verbs.PKey(r.PKey),
		MTU:  verbs.MTU(r.MTU.Value.Bytes()),
		Gbps: r.Rate.Value.Gbps(),
	}, nil
}

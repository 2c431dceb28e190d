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

// ask returns a response that has no bad status.
func (c *Client) ask(ctx context.Context, to verbs.LID, m *wire.MAD) (*wire.MAD, error) {
	response, err := c.call(ctx, to, m)
	if err == nil && response.MAD().Status() != wire.StatusOK {
		err = Status(response.MAD().Status())
	}
	if err != nil {
		return new(wire.MAD), failed(fmt.Sprintf("ask LID %d for attribute %#x", to, uint16(m.Attribute())), err)
	}
	return response.MAD(), nil
}

func (c *Client) get(ctx context.Context, to verbs.LID, attr wire.Attribute, port verbs.PortNum) ([]byte, error) {
	m, err := c.ask(ctx, to, wire.NewMAD(wire.ClassSubnet, wire.MethodGet, attr, uint32(port)))
	return (*wire.SMP)(m).Data()[:], err
}

// NodeType is a node's kind.
type NodeType uint8

// The kinds.
const (
	Adapter NodeType = iota + 1
	Switch
	Router
)

// Node is what a node says of itself.
type Node struct {
	Type                       NodeType
	Description                string
	GUID, SystemGUID, PortGUID verbs.GUID
	Ports                      int
	LocalPort                  verbs.PortNum // that the request came in by
	VendorID                   uint32
	DeviceID                   uint16
}

// Node asks the node at a LID.
func (c *Client) Node(ctx context.Context, at verbs.LID) (Node, error) {
	data, err := c.get(ctx, at, wire.AttrNodeInfo, 0)
	if err != nil {
		return Node{}, err
	}
	n := wire.Unpack[wire.NodeInfo](data)
	data, err = c.get(ctx, at, wire.AttrNodeDescription, 0)
	description, _, _ := bytes.Cut(data, []byte{0})
	return Node{
		NodeType(n.Type), string(description), verbs.GUID(n.NodeGUID), verbs.GUID(n.SystemGUID), verbs.GUID(n.PortGUID),
		int(n.Ports), verbs.PortNum(n.LocalPort), n.Model.Vendor, n.Model.Device,
	}, err
}

// Port is what a port says of itself. Of a switch's ports, only port 0 has LIDs.
type Port struct {
	State      verbs.PortState
	LID, SMLID verbs.LID
	LMC        uint8
	MTU        verbs.MTU
	Gbps       float64
}

// Port asks for a port of the node at a LID.
func (c *Client) Port(ctx context.Context, at verbs.LID, num verbs.PortNum) (Port, error) {
	data, err := c.get(ctx, at, wire.AttrPortInfo, num)
	if err != nil {
		return Port{}, err
	}
	p := wire.Unpack[wire.PortInfo](data)
	return Port{verbs.PortState(p.State), verbs.LID(p.LID), verbs.LID(p.SMLID), uint8(p.LMC), verbs.MTU(p.NeighborMTU.Bytes()), p.Rate().Gbps()}, nil
}

// Counters is what a port has counted. The errors stop at 255 or 65,535.
type Counters struct {
	SentBytes, ReceivedBytes     uint64
	SentPackets, ReceivedPackets uint64
	SymbolErrors, LinkDowned     uint64
	ReceiveErrors, SendDiscards  uint64
}

// Counters asks for those of a port of the node at a LID.
func (c *Client) Counters(ctx context.Context, at verbs.LID, num verbs.PortNum) (Counters, error) {
	var responses [2][]byte
	for i, attr := range []wire.Attribute{wire.AttrPortCounters, wire.AttrExtendedCounters} {
		request := wire.NewMAD(wire.ClassPerformance, wire.MethodGet, attr, 0)
		wire.Pack(request[wire.CountersAt:], &wire.PortCounters{Port: ib.PortNum(num)})
		m, err := c.ask(ctx, at, request)
		if responses[i] = m[wire.CountersAt:]; err != nil {
			return Counters{}, err
		}
	}
	errs, traffic := wire.Unpack[wire.PortCounters](responses[0]).Values, wire.Unpack[wire.ExtendedCounters](responses[1]).Values
	return Counters{
		4 * traffic[ib.SentWords], 4 * traffic[ib.ReceivedWords], traffic[ib.SentPackets], traffic[ib.ReceivedPackets],
		errs[ib.SymbolErrors], errs[ib.LinkDowned], errs[ib.ReceiveErrors], errs[ib.SendDiscards],
	}, nil
}

// PathRecord is the subnet administrator's way to a port.
type PathRecord struct {
	Path verbs.Path
	PKey verbs.PKey
	MTU  verbs.MTU
	Gbps float64
}

// Path asks the subnet administrator for the way to a GID, within a partition or, given 0, any.
func (c *Client) Path(ctx context.Context, to verbs.GID, partition verbs.PKey) (PathRecord, error) {
	port, err := c.device.Port(c.port)
	if err != nil {
		return PathRecord{}, err
	}
	chosen := wire.PathSGID | wire.PathDGID | wire.PathPaths | wire.PathReversible
	if partition != 0 {
		chosen |= wire.PathPKey
	}
	want := wire.PathRecord{SGID: ib.GID(port.GID), DGID: ib.GID(to), PKey: ib.PKey(partition), Paths: 1, Reversible: true}
	m, err := c.ask(ctx, cmp.Or(port.SMLID, port.LID), wire.NewQuery(wire.MethodGet, wire.AttrPathRecord, &want, chosen))
	if err != nil {
		return PathRecord{}, err
	}
	r := wire.Unpack[wire.PathRecord](m[wire.AdminHeaderSize:])
	return PathRecord{verbs.Path{
		Port: c.port, LID: verbs.LID(r.DLID), SL: verbs.SL(r.SL), PathBits: uint8(verbs.LID(r.SLID) - port.LID), StaticRate: uint8(r.Rate.Value),
		Global: r.HopLimit > 1, GID: verbs.GID(r.DGID), HopLimit: r.HopLimit, TrafficClass: r.TrafficClass, FlowLabel: r.FlowLabel,
	}, verbs.PKey(r.PKey), verbs.MTU(r.MTU.Value.Bytes()), r.Rate.Value.Gbps()}, nil
}

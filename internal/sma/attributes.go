package sma

import (
	"github.com/verbena-ib/verbena/internal/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// request is a Get or a Set. Its handler leaves the attribute's value in data.
type request struct {
	in       *fabric.Port
	set      bool
	modifier uint32
	data     *wire.SMPData
}

func serve(in *fabric.Port, smp *wire.SMP) wire.Status {
	m := smp.MAD()
	r := request{in, m.Method() == wire.MethodSet, m.Modifier(), smp.Data()}
	switch attr, sw := m.Attribute(), in.Node.Switch; {
	case m.ClassVersion() != 1:
		return wire.StatusBadVersion
	case attr == wire.AttrNodeDescription && !r.set:
		*r.data = wire.SMPData{}
		copy(r.data[:], in.Node.Description)
		return wire.StatusOK
	case attr == wire.AttrNodeInfo && !r.set:
		return r.nodeInfo()
	case attr == wire.AttrPortInfo:
		return r.portInfo()
	case attr == wire.AttrPKeyTable:
		return r.pkeyTable()
	case attr == wire.AttrSwitchInfo && sw != nil:
		return r.switchInfo(sw)
	case attr == wire.AttrLinearTable && sw != nil:
		return r.linearTable(sw)
	case attr == wire.AttrMulticastTable && sw != nil:
		return r.multicastTable(sw)
	}
	return wire.StatusBadAttribute
}

// port returns the port that a request numbers, or nil. On an adapter, 0 means
// the port that the request came by.
func (r request) port(num uint32) *fabric.Port {
	switch node := r.in.Node; {
	case num > uint32(node.NumPorts()):
		return nil
	case num == 0 && node.Switch == nil:
		return r.in
	default:
		return node.Port(ib.PortNum(num))
	}
}

func (r request) nodeInfo() wire.Status {
	node := r.in.Node
	info := wire.NodeInfo{
		Type: node.Type, Ports: node.NumPorts(), LocalPort: r.in.Num,
		SystemGUID: node.GUID, NodeGUID: node.GUID, PortGUID: r.port(0).GUID,
		PartitionCap: fabric.PKeyTableSize, DeviceID: ib.DeviceID, VendorID: ib.VendorID,
	}
	info.Put(r.data)
	return wire.StatusOK
}

func (r request) portInfo() wire.Status {
	const extendedSpeedsAware = 1 << 31
	port := r.port(r.modifier &^ extendedSpeedsAware)
	if port == nil {
		return wire.StatusBadValue
	}
	status := wire.StatusOK
	if r.set {
		status = setPortInfo(port, r.data.PortInfo())
	}
	s := port.Settings()
	info := wire.PortInfo{
		Prefix: s.Prefix, LID: s.LID, SMLID: s.SMLID, LMC: s.LMC, SMSL: s.SMSL, SubnetTimeout: s.SubnetTimeout,
		Caps: port.Caps(), LocalPort: r.in.Num, Rate: port.Rate(), State: s.State, Phys: port.Phys(),
		NeighborMTU: s.MTU, MTUCap: fabric.MTUCap, GUIDCap: fabric.GIDTableSize,
		PKeyViolations: port.Violations.PKey, QKeyViolations: port.Violations.QKey,
	}
	info.Put(r.data)
	return status
}

// setPortInfo applies all of a Set or none of it. The state only climbs, a step
// at a time, and the physical state cannot be set.
func setPortInfo(port *fabric.Port, info wire.PortInfo) wire.Status {
	s := port.Settings()
	if info.Phys != 0 || !info.NeighborMTU.Valid() {
		return wire.StatusBadValue
	}
	if info.State != 0 {
		if info.State != s.State+1 || info.State != ib.PortArmed && info.State != ib.PortActive {
			return wire.StatusBadValue
		}
		s.State = info.State
	}
	s.MTU = info.NeighborMTU
	if port.Node.Switch == nil || port.Num == 0 {
		if info.LID > ib.MaxUnicastLID || info.SMLID > ib.MaxUnicastLID || info.LID&info.LMC.Mask() != 0 {
			return wire.StatusBadValue
		}
		s.Prefix, s.LID, s.LMC = info.Prefix, info.LID, info.LMC
		s.SMLID, s.SMSL, s.SubnetTimeout = info.SMLID, info.SMSL, info.SubnetTimeout
		port.Violations = fabric.Violations{PKey: info.PKeyViolations, QKey: info.QKeyViolations}
	}
	port.Configure(s)
	return wire.StatusOK
}

// pkeyTable serves the table of an end port. A switch's other ports have none.
func (r request) pkeyTable() wire.Status {
	port, first := r.port(0), int(r.modifier&0xffff)*wire.PKeyBlock
	if first >= fabric.PKeyTableSize || port.Node.Switch != nil && r.modifier>>16 != 0 {
		return wire.StatusBadValue
	}
	var old fabric.PKeyTable
	for i := range old {
		old[i] = port.PKey(uint16(i))
	}
	table := old
	for i := range wire.PKeyBlock {
		if r.set {
			table[first+i] = ib.PKey(r.data.Word(i))
		}
		r.data.SetWord(i, uint16(table[first+i]))
	}
	if table != old {
		s := port.Settings()
		s.PKeys = new(table)
		port.Configure(s)
	}
	return wire.StatusOK
}

func (r request) switchInfo(sw *fabric.Switch) wire.Status {
	if r.set {
		top := r.data.SwitchInfo().LinearTop
		if top > ib.MaxUnicastLID {
			return wire.StatusBadValue
		}
		sw.SetTop(top)
	}
	info := wire.SwitchInfo{LinearCap: uint16(ib.MaxUnicastLID) + 1, MulticastCap: fabric.MulticastCap, LinearTop: sw.Top()}
	info.Put(r.data)
	return wire.StatusOK
}

func (r request) linearTable(sw *fabric.Switch) wire.Status {
	if r.modifier > uint32(ib.MaxUnicastLID)/wire.LinearBlock {
		return wire.StatusBadValue
	}
	first := ib.LID(r.modifier * wire.LinearBlock)
	if r.set {
		var ports [wire.LinearBlock]ib.PortNum
		for i, port := range r.data {
			ports[i] = ib.PortNum(port)
		}
		sw.SetRoutes(first, ports[:])
	}
	for i := range r.data {
		r.data[i] = uint8(sw.Route(first + ib.LID(i)))
	}
	return wire.StatusOK
}

func (r request) multicastTable(sw *fabric.Switch) wire.Status {
	position, block := r.modifier>>28, r.modifier&0x1ff
	if block >= fabric.MulticastCap/wire.MulticastBlock || position > uint32(r.in.Node.NumPorts())/16 {
		return wire.StatusBadValue
	}
	for i := range wire.MulticastBlock {
		lid := ib.FirstMulticastLID + ib.LID(block)*wire.MulticastBlock + ib.LID(i)
		ports := sw.Group(lid)
		if r.set {
			ports[position] = r.data.Word(i)
			sw.SetGroup(lid, ports)
		}
		r.data.SetWord(i, ports[position])
	}
	return wire.StatusOK
}

//go:build linux

package uverbs

import (
	"encoding/binary"
	"math"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/abi"
)

func (r *request) queryDevice(*abi.NoArgs) (abi.DeviceAttr, error) {
	const (
		atomicHCA = 1          // IB_ATOMIC_HCA: atomic only among this adapter's QPs
		ackDelay  = 15         // 4.096 µs times two to this power
		pageSizes = 0xfffff000 // every power of two from 4 KiB to 2 GiB
	)
	node := r.device.Adapter.Node
	limits := &r.device.Adapter.Limits
	attr := abi.DeviceAttr{
		Firmware:   abi.FirmwareNumber,
		NodeGUID:   node.GUID.Bytes(),
		SystemGUID: node.SystemGUID.Bytes(),
		Vendor:     node.Model.Vendor,
		Part:       uint32(node.Model.Device),
		Ports:      node.NumPorts(),
		Caps:       uint32(abi.DeviceCaps(limits) & math.MaxUint32),
		AckDelay:   ackDelay,
		PageSizes:  pageSizes,

		MaxMRSize:       math.MaxUint64,
		MaxQP:           uint32(limits.QPs),
		MaxWR:           uint32(limits.WRs),
		MaxSGE:          uint32(limits.SGEs),
		MaxReadSGE:      uint32(limits.SGEs),
		MaxCQ:           uint32(limits.CQs),
		MaxCQE:          uint32(limits.CQEs),
		MaxMR:           uint32(limits.MRs),
		MaxPD:           uint32(limits.PDs),
		MaxMW:           uint32(limits.MWs),
		MaxAH:           uint32(limits.AHs),
		MaxRdAtomic:     uint32(limits.RdAtomic),
		MaxDestRdAtomic: uint32(limits.DestRdAtomic),
		MaxAllRdAtomic:  uint32(limits.DestRdAtomic * limits.QPs),
		MaxGroups:       hca.MaxGroups,
		MaxGroupMembers: hca.MaxGroupMembers,
		MaxAttached:     hca.MaxGroups * hca.MaxGroupMembers,
		MaxSRQ:          uint32(limits.SRQs),
		MaxSRQWR:        uint32(limits.SRQWRs),
		MaxSRQSGE:       uint32(limits.SRQSGEs),
		MaxPKeys:        uint16(node.NumPKeys()),
	}
	if limits.Atomics {
		attr.AtomicCap = atomicHCA
	}
	return attr, r.ctx.Check("query device")
}

// These are the capabilities of on-demand paging in general: enum ib_odp_general_cap_bits.
const (
	odpSupported = 1 << 0
	odpImplicit  = 1 << 1
)

// These are the operations that work on on-demand regions: enum ib_odp_transport_cap_bits.
const (
	odpSend        = 1 << 0
	odpRecv        = 1 << 1
	odpWrite       = 1 << 2
	odpRead        = 1 << 3
	odpAtomic      = 1 << 4
	odpSRQRecv     = 1 << 5
	odpAtomicWrite = 1 << 7

	odpOnUD = odpSend | odpRecv | odpSRQRecv
	odpOnUC = odpOnUD | odpWrite
	odpOnRC = odpOnUC | odpRead | odpAtomic | odpAtomicWrite
)

func (r *request) queryDeviceEx(in *abi.Extension) (abi.DeviceAttrEx, error) {
	if *in != (abi.Extension{}) {
		return abi.DeviceAttrEx{}, cause.Refuse("query device", unix.EINVAL, "comp_mask must be 0")
	}
	base, err := r.queryDevice(nil)
	limits := &r.device.Adapter.Limits
	attr := abi.DeviceAttrEx{DeviceAttr: base, CapsEx: abi.DeviceCaps(limits)}
	if limits.OnDemand {
		attr.ODP = odpSupported | odpImplicit
		attr.ODPUD = odpOnUD
		attr.ODPUC = odpOnUC
		attr.ODPRC = odpOnRC
		if !limits.Atomics {
			attr.ODPRC &^= odpAtomic | odpAtomicWrite
		}
	}
	attr.Length = uint32(min(binary.Size(attr), r.attrLen(abi.AttrCoreOut)))
	return attr, err
}

// port returns the adapter's port with a number that the program has given.
func (r *request) port(op string, num uint64) (*fabric.Port, error) {
	if err := r.checkContext(op); err != nil {
		return nil, err
	}
	if node := r.device.Adapter.Node; num < 1 || num > uint64(node.NumPorts()) {
		return nil, cause.Refuse(op, unix.EINVAL, "%v has no port %d", node, num)
	}
	p := r.device.Adapter.Port(ib.PortNum(num))
	p.Refresh()
	return p, nil
}

func (r *request) queryPort(in *abi.QueryPort) (abi.PortAttr, error) {
	const linkLayerInfiniBand = 1 // which Ethernet follows
	p, err := r.port("query port", uint64(in.Port))
	if err != nil {
		return abi.PortAttr{}, err
	}
	s := p.Settings()
	return abi.PortAttr{
		Caps:           p.Caps(),
		LinkLayer:      linkLayerInfiniBand + uint8(p.Node.LinkLayer),
		NeedsGRH:       abi.Flag(p.IsEthernet()),
		MaxMessage:     hca.MaxMessage,
		GIDs:           uint32(p.NumGIDs()),
		PKeys:          uint16(p.Node.NumPKeys()),
		VLs:            uint8(p.VLCap()),
		PKeyViolations: uint32(p.Violations.PKey),
		QKeyViolations: uint32(p.Violations.QKey),
		LID:            s.LID,
		LMC:            s.LMC,
		SMLID:          s.SMLID,
		SMSL:           s.SMSL,
		SubnetTimeout:  uint8(s.SubnetTimeout),
		State:          s.State,
		Phys:           p.Phys(),
		MaxMTU:         p.MTUCap(),
		MTU:            s.MTU,
		Width:          p.Rate().Width.Code(),
		Speed:          p.Rate().Speed.Code(),
	}, nil
}

// gidEntry encodes an entry of a port's GID table, or returns nil for an empty one.
func gidEntry(p *fabric.Port, index uint8) []byte {
	entry := p.GIDEntry(index)
	if entry.IsEmpty() {
		return nil
	}
	encoded := abi.GIDEntry{GID: entry.GID, Index: uint32(index), Port: uint32(p.Num), Type: uint32(entry.Type)}
	if p.IsEthernet() {
		_, interfaceIndex := p.Interface()
		encoded.Interface = uint32(interfaceIndex)
	}
	return abi.Encode(encoded)
}

// queryGID serves UVERBS_METHOD_QUERY_GID_ENTRY.
func (r *request) queryGID() error {
	const op = "query GID"
	p, err := r.port(op, r.attr(abi.AttrGIDPort).Data)
	if err != nil {
		return err
	}
	index := r.attr(abi.AttrGIDIndex).Data
	if index >= uint64(p.NumGIDs()) || r.flags(abi.AttrGIDFlags) != 0 {
		return cause.Refuse(op, unix.EINVAL, "a GID table has %d entries, and there are no flags", p.NumGIDs())
	}
	entry := gidEntry(p, uint8(index))
	if entry == nil {
		return unix.ENODATA
	}
	return r.output(abi.AttrGIDEntry, entry)
}

// queryGIDTable serves UVERBS_METHOD_QUERY_GID_TABLE, which lists the GIDs of all ports.
func (r *request) queryGIDTable() error {
	const op = "query GID table"
	if err := r.checkContext(op); err != nil {
		return err
	}
	var entries [][]byte
	for _, p := range r.device.Adapter.Node.EndPorts() {
		p.Refresh()
		for index := range uint8(p.NumGIDs()) {
			if entry := gidEntry(p, index); entry != nil {
				entries = append(entries, entry)
			}
		}
	}
	entrySize := r.attr(abi.AttrTableEntrySize).Data
	room := uint64(r.attrLen(abi.AttrTableEntries))
	fits := entrySize != 0 && room/entrySize >= uint64(len(entries))
	if !fits || r.flags(abi.AttrTableFlags) != 0 {
		return cause.Refuse(op, unix.EINVAL,
			"it needs room for %d entries, and there are no flags", len(entries))
	}
	table := make([]byte, room)
	for i, entry := range entries {
		start := uint64(i) * entrySize
		copy(table[start:start+entrySize], entry)
	}
	if err := r.output(abi.AttrTableEntries, table); err != nil {
		return err
	}
	return r.output(abi.AttrTableCount, abi.Encode(uint64(len(entries))))
}

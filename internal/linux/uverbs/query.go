//go:build linux

package uverbs

import (
	"cmp"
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
	const atomicHCA, ackDelay = 1, 15
	node := r.device.Adapter.Node
	return abi.DeviceAttr{
		Firmware: abi.FirmwareNumber, NodeGUID: node.GUID.Bytes(), SystemGUID: node.SystemGUID.Bytes(),
		MaxMRSize: math.MaxUint64, PageSizes: 0xfffff000, Vendor: ib.VendorID, Part: uint32(ib.DeviceID),
		Caps: abi.DeviceCaps & math.MaxUint32, AtomicCap: atomicHCA, AckDelay: ackDelay, Ports: node.NumPorts(),
		MaxQP: hca.MaxQPs, MaxWR: hca.MaxWRs, MaxSGE: hca.MaxSGEs, MaxReadSGE: hca.MaxSGEs,
		MaxCQ: hca.MaxCQs, MaxCQE: hca.MaxCQEs, MaxMR: hca.MaxMRs, MaxPD: hca.MaxPDs, MaxMW: hca.MaxMWs, MaxAH: hca.MaxAHs,
		MaxRdAtomic: hca.MaxRdAtomic, MaxDestRdAtomic: hca.MaxRdAtomic, MaxAllRdAtomic: hca.MaxRdAtomic * hca.MaxQPs,
		MaxGroups: hca.MaxGroups, MaxGroupMembers: hca.MaxGroupMembers, MaxAttached: hca.MaxGroups * hca.MaxGroupMembers,
		MaxSRQ: hca.MaxSRQs, MaxSRQWR: hca.MaxWRs, MaxSRQSGE: hca.MaxSGEs, MaxPKeys: fabric.PKeyTableSize,
	}, r.ctx.Check("query device")
}

func (r *request) queryDeviceEx(in *abi.Extension) (abi.DeviceAttrEx, error) {
	const (
		odp, implicit                                = 1, 2
		send, recv, write, read, atomic, srq, awrite = 1, 2, 4, 8, 16, 32, 128
		datagram                                     = send | recv | srq
	)
	base, err := r.queryDevice(nil)
	if *in != (abi.Extension{}) {
		err = cause.Refuse("query device", unix.EINVAL, "comp_mask must be 0")
	}
	attr := abi.DeviceAttrEx{
		DeviceAttr: base, CapsEx: abi.DeviceCaps,
		ODP: odp | implicit, ODPUD: datagram, ODPUC: datagram | write, ODPRC: datagram | write | read | atomic | awrite,
	}
	attr.Length = uint32(min(binary.Size(attr), int(r.attr(abi.AttrCoreOut).Len)))
	return attr, err
}

func (r *request) port(op string, num uint64) (*fabric.Port, error) {
	if err := r.checkContext(op); err != nil {
		return nil, err
	}
	if node := r.device.Adapter.Node; num < 1 || num > uint64(node.NumPorts()) {
		return nil, cause.Refuse(op, unix.EINVAL, "%v has no port %d", node, num)
	}
	return r.device.Adapter.Port(ib.PortNum(num)), nil
}

func (r *request) queryPort(in *abi.QueryPort) (abi.PortAttr, error) {
	const infiniBand = 1
	p, err := r.port("query port", uint64(in.Port))
	if err != nil {
		return abi.PortAttr{}, err
	}
	s := p.Settings()
	return abi.PortAttr{
		Caps: p.Caps(), MaxMessage: hca.MaxMessage, GIDs: fabric.GIDTableSize, PKeys: fabric.PKeyTableSize, VLs: 1, LinkLayer: infiniBand,
		PKeyViolations: uint32(p.Violations.PKey), QKeyViolations: uint32(p.Violations.QKey),
		LID: s.LID, LMC: s.LMC, SMLID: s.SMLID, SMSL: s.SMSL, SubnetTimeout: uint8(s.SubnetTimeout),
		State: s.State, Phys: p.Phys(), MaxMTU: fabric.MTUCap, MTU: s.MTU,
		Width: p.Rate().Width.Code(), Speed: p.Rate().Speed.Code(),
	}, nil
}

func gidEntry(p *fabric.Port) []byte {
	return abi.Encode(abi.GIDEntry{GID: p.GID(), Port: uint32(p.Num)})
}

func (r *request) queryGID() error {
	const op = "query GID"
	p, err := r.port(op, r.attr(abi.AttrGIDPort).Data)
	if err != nil {
		return err
	}
	switch index := r.attr(abi.AttrGIDIndex).Data; {
	case index >= fabric.GIDTableSize || uint32(r.attr(abi.AttrGIDFlags).Data) != 0:
		return cause.Refuse(op, unix.EINVAL, "a GID table has %d entries, and there are no flags", fabric.GIDTableSize)
	case index != 0:
		return unix.ENODATA
	}
	return r.output(abi.AttrGIDEntry, gidEntry(p))
}

func (r *request) queryGIDTable() error {
	const op = "query GID table"
	if err := r.checkContext(op); err != nil {
		return err
	}
	ports := r.device.Adapter.Node.EndPorts()
	size, room := r.attr(abi.AttrTableEntrySize).Data, uint64(r.attr(abi.AttrTableEntries).Len)
	if size == 0 || room/size < uint64(len(ports)) || uint32(r.attr(abi.AttrTableFlags).Data) != 0 {
		return cause.Refuse(op, unix.EINVAL, "it needs room for %d entries, and there are no flags", len(ports))
	}
	table := make([]byte, room)
	for i, p := range ports {
		copy(table[uint64(i)*size:][:size], gidEntry(p))
	}
	return cmp.Or(r.output(abi.AttrTableEntries, table), r.output(abi.AttrTableCount, abi.Encode(uint64(len(ports)))))
}

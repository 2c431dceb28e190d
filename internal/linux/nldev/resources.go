//go:build linux

package nldev

// This file lists an adapter's objects, for `rdma resource`.

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/mdlayher/netlink"

	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/core/rdmacm"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/linux/ucma"
)

// resourceType is a type of resource that can be listed, like a row of Linux's fill_entries.
type resourceType struct {
	name       string
	command    netlink.HeaderType
	kind       device.Kind // unused for contexts, which are not objects
	tableAttr  uint16
	entryAttr  uint16
	numberAttr uint16
	showsKeys  bool // of regions, which takes CAP_NET_ADMIN
}

func resourceTypes() []resourceType {
	return []resourceType{
		{
			name: "pd", command: cmdResPDGet, kind: device.KindPD,
			tableAttr: attrResPD, entryAttr: attrResPDEntry, numberAttr: attrResPDN,
		},
		{
			name: "cq", command: cmdResCQGet, kind: device.KindCQ,
			tableAttr: attrResCQ, entryAttr: attrResCQEntry, numberAttr: attrResCQN,
		},
		{
			name: "qp", command: cmdResQPGet, kind: device.KindQP,
			tableAttr: attrResQP, entryAttr: attrResQPEntry, numberAttr: attrResLQPN,
		},
		{
			name: "cm_id", command: cmdResCMIDGet, kind: device.KindConnection,
			tableAttr: attrResCMID, entryAttr: attrResCMIDEntry, numberAttr: attrResCMIDN,
		},
		{
			name: "mr", command: cmdResMRGet, kind: device.KindMR,
			tableAttr: attrResMR, entryAttr: attrResMREntry, numberAttr: attrResMRN,
		},
		{
			name: "ctx", command: cmdResCtxGet,
			tableAttr: attrResCtx, entryAttr: attrResCtxEntry, numberAttr: attrResCtxN,
		},
		{
			name: "srq", command: cmdResSRQGet, kind: device.KindSRQ,
			tableAttr: attrResSRQ, entryAttr: attrResSRQEntry, numberAttr: attrResSRQN,
		},
	}
}

// resource is one object or context.
type resource struct {
	number     uint32
	port       uint32     // 0 if it has none
	putDetails attrWriter // writes all of its other attributes
}

// resourcesOf returns a device's resources of this type.
func (r resourceType) resourcesOf(d *device.Device) (all []resource) {
	for _, c := range d.Contexts() {
		if r.command == cmdResCtxGet {
			if c.Verbs {
				put := func(e *netlink.AttributeEncoder) { putOwner(e, c) }
				all = append(all, resource{number: uint32(c.Serial), putDetails: put})
			}
			continue
		}
		for _, o := range c.Objects() {
			if o.Kind() == r.kind {
				all = append(all, r.objectResource(c, o))
			}
		}
	}
	return all
}

func (r resourceType) objectResource(c *device.Context, o *device.Object) resource {
	res := resource{
		number:     uint32(o.Serial()),
		putDetails: func(e *netlink.AttributeEncoder) { r.putObject(e, c, o) },
	}
	switch hw := o.HWObject().(type) {
	case *hca.QP:
		res.number = uint32(hw.Num())
		res.port = uint32(hw.Query().Port)
	case rdmacm.DeviceObject:
		if hw.Port != nil {
			res.port = uint32(hw.Port.Num)
		}
	}
	return res
}

// putOwner names the process that owns a context, or the client that stands for a kernel module.
func putOwner(e *netlink.AttributeEncoder, c *device.Context) {
	if c.Owner.Client != "" {
		e.String(attrResKernName, c.Owner.Client)
	} else {
		e.Uint32(attrResPID, uint32(c.Owner.PID))
	}
}

func (r resourceType) putObject(e *netlink.AttributeEncoder, c *device.Context, o *device.Object) {
	const srqBasic = 0 // IB_SRQT_BASIC
	putOwner(e, c)
	// An object in a PD names that. Any other names its context, and counts its users.
	if uses := o.Uses(); len(uses) > 0 && uses[0].Kind() == device.KindPD {
		e.Uint32(attrResPDN, uint32(uses[0].Serial()))
	} else {
		e.Uint64(attrResUseCnt, uint64(len(o.Users())))
		if c.Verbs {
			e.Uint32(attrResCtxN, uint32(c.Serial))
		}
	}
	switch hw := o.HWObject().(type) {
	case *hca.CQ:
		e.Uint32(attrResCQE, uint32(hw.Depth()))
	case *hca.MR:
		if r.showsKeys {
			e.Uint32(attrResRKey, uint32(hw.Key()))
			e.Uint32(attrResLKey, uint32(hw.Key()))
		}
		e.Uint64(attrResMRLen, hw.Len)
	case *hca.SRQ:
		e.Uint8(attrResType, srqBasic)
		nest(e, attrResQP, func(e *netlink.AttributeEncoder) { putSRQUsers(e, o) })
	case *hca.QP:
		putQP(e, hw)
	case rdmacm.DeviceObject:
		e.Uint32(attrResPS, uint32(hw.Space))
		e.Uint8(attrResState, uint8(hw.State()))
		putSockAddr(e, attrResSrcAddr, hw.Src)
		putSockAddr(e, attrResDstAddr, hw.Dst)
	}
}

// putSockAddr writes an address as a struct sockaddr_storage, unless it has no family.
func putSockAddr(e *netlink.AttributeEncoder, attr uint16, a rdmacm.Addr) {
	if b := ucma.AddrBytes(a); b != nil {
		var storage abi.SockAddr
		copy(storage[:], b)
		e.Bytes(attr, storage[:])
	}
}

// putSRQUsers lists the first QPs of an SRQ, as many as leave its message within a page.
func putSRQUsers(e *netlink.AttributeEncoder, srq *device.Object) {
	const maxUsers = 8
	users := srq.Users()
	for _, user := range slices.Backward(users[max(0, len(users)-maxUsers):]) {
		qp := user.HWObject().(*hca.QP)
		nest(e, attrResQPEntry, func(e *netlink.AttributeEncoder) { e.Uint32(attrResLQPN, uint32(qp.Num())) })
	}
}

func putQP(e *netlink.AttributeEncoder, qp *hca.QP) {
	attr := qp.Query()
	typ := qp.Config().Type
	if typ == ib.RC || typ == ib.UC {
		e.Uint32(attrResRQPN, uint32(attr.DestQP))
		e.Uint32(attrResRQPSN, uint32(attr.RecvPSN))
		e.Uint8(attrResPathMigState, uint8(attr.Migration))
	}
	e.Uint32(attrResSQPSN, uint32(attr.SendPSN))
	e.Uint8(attrResType, uint8(typ))
	e.Uint8(attrResState, uint8(attr.State))
}

// nest writes a nested attribute.
func nest(e *netlink.AttributeEncoder, attr uint16, put attrWriter) {
	e.Nested(attr, func(e *netlink.AttributeEncoder) error {
		put(e)
		return nil
	})
}

// summarizeResources counts a device's resources of each type.
func summarizeResources(d *device.Device) attrWriter {
	return func(e *netlink.AttributeEncoder) {
		putDeviceName(e, d)
		nest(e, attrResSummary, func(e *netlink.AttributeEncoder) {
			for _, r := range resourceTypes() {
				nest(e, attrResSummaryEntry, func(e *netlink.AttributeEncoder) {
					e.String(attrResSummaryEntryName, r.name)
					e.Uint64(attrResSummaryEntryCurr, uint64(len(r.resourcesOf(d))))
				})
			}
		})
	}
}

// get describes the resource with the target's number or, for a dump, all resources of this type.
// If the target has a port, only resources on that port count.
func (r resourceType) get(t target, dump bool) ([]attrWriter, error) {
	if t.device == nil {
		return nil, unix.EINVAL
	}
	all := r.resourcesOf(t.device)
	if t.port != nil {
		all = slices.DeleteFunc(all, func(res resource) bool { return res.port != uint32(t.port.Num) })
	}
	if dump {
		return r.dump(t.device, all), nil
	}
	i := slices.IndexFunc(all, func(res resource) bool { return res.number == t.numbers[r.numberAttr] })
	if i < 0 {
		return nil, unix.ENOENT
	}
	put := func(e *netlink.AttributeEncoder) {
		putDeviceName(e, t.device)
		r.put(e, all[i])
	}
	return []attrWriter{put}, nil
}

// dump lists resources in tables, one to a message.
func (r resourceType) dump(d *device.Device, all []resource) (messages []attrWriter) {
	const perMessage = 10 // so that a message fits in a page
	for table := range slices.Chunk(all, perMessage) {
		messages = append(messages, func(e *netlink.AttributeEncoder) {
			putDeviceName(e, d)
			nest(e, r.tableAttr, func(e *netlink.AttributeEncoder) {
				for _, res := range table {
					nest(e, r.entryAttr, func(e *netlink.AttributeEncoder) { r.put(e, res) })
				}
			})
		})
	}
	return messages
}

func (r resourceType) put(e *netlink.AttributeEncoder, res resource) {
	e.Uint32(r.numberAttr, res.number)
	if res.port != 0 {
		e.Uint32(attrPortIndex, res.port)
	}
	res.putDetails(e)
}

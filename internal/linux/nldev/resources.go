//go:build linux

package nldev

// This file lists an adapter's objects, for `rdma resource`.

import (
	"slices"

	"github.com/mdlayher/netlink"

	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/core/rdmacm"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/linux/ucma"
)

// resourceType is a kind of thing that can be listed.
type resourceType struct {
	name   string
	typ    netlink.HeaderType
	table  uint16 // the next attribute is its entry
	number uint16
	kind   device.Kind
}

const contexts = getResources + 13

func resourceTypes() []resourceType {
	return []resourceType{
		{"pd", getResources + 5, 46, attrPDN, device.KindPD},
		{"cq", getResources + 3, 35, attrCQN, device.KindCQ},
		{"qp", getResources + 1, attrQPs, attrQPN, device.KindQP},
		{"cm_id", getResources + 2, 30, attrIDN, device.KindConnection},
		{"mr", getResources + 4, 40, attrMRN, device.KindMR},
		{name: "ctx", typ: contexts, table: 86, number: attrCtxN},
		{"srq", getResources + 14, 88, attrSRQN, device.KindSRQ},
	}
}

// resource is one resource.
type resource struct {
	number uint32
	port   uint32 // 0 if it has none
	put    attrWriter
}

func (r resourceType) entries(d *device.Device) (all []resource) {
	for _, c := range d.Contexts() {
		owner := func(e *netlink.AttributeEncoder) {
			if c.Owner.Client != "" {
				e.String(attrClient, c.Owner.Client)
			} else {
				e.Uint32(attrPID, uint32(c.Owner.PID))
			}
		}
		if r.typ == contexts {
			if c.Verbs {
				all = append(all, resource{number: uint32(c.Serial), put: owner})
			}
			continue
		}
		for _, o := range c.Objects() {
			if o.Kind() == r.kind {
				all = append(all, describe(c, o, owner))
			}
		}
	}
	return all
}

func describe(c *device.Context, o *device.Object, owner attrWriter) resource {
	en := resource{number: uint32(o.Serial())}
	if qp, ok := o.HWObject().(*hca.QP); ok {
		en.number, en.port = uint32(qp.Num()), uint32(qp.Query().Port)
	} else if id, ok := o.HWObject().(rdmacm.Anchor); ok && id.Port != nil {
		en.port = uint32(id.Port.Num)
	}
	en.put = func(e *netlink.AttributeEncoder) {
		if owner(e); len(o.Uses()) > 0 && o.Uses()[0].Kind() == device.KindPD {
			e.Uint32(attrPDN, uint32(o.Uses()[0].Serial()))
		} else if e.Uint64(attrUsers, uint64(len(o.Users()))); c.Verbs {
			e.Uint32(attrCtxN, uint32(c.Serial))
		}
		switch part := o.HWObject().(type) {
		case *hca.CQ:
			e.Uint32(attrDepth, uint32(part.Queue.Cap()))
		case *hca.MR:
			e.Uint32(attrRKey, uint32(part.Key()))
			e.Uint32(attrLKey, uint32(part.Key()))
			e.Uint64(attrLength, part.Len)
		case *hca.SRQ:
			e.Uint8(attrType, 0) // basic
			nest(e, attrQPs, func(e *netlink.AttributeEncoder) { listUsers(e, o) })
		case *hca.QP:
			describeQP(e, part)
		case rdmacm.Anchor:
			e.Uint32(attrSpace, uint32(part.Space))
			e.Uint8(attrQPState, uint8(part.State()))
			for attr, a := range []rdmacm.Addr{part.Src, part.Dst} {
				if b := ucma.AddrBytes(a); b != nil {
					e.Bytes(attrSource+uint16(attr), append(b, make([]byte, len(abi.SockAddr{})-len(b))...))
				}
			}
		}
	}
	return en
}

// listUsers lists the first QPs of an SRQ, as many as leave its message within a page.
func listUsers(e *netlink.AttributeEncoder, srq *device.Object) {
	const most = 8
	users := srq.Users()
	for _, user := range slices.Backward(users[max(0, len(users)-most):]) {
		nest(e, attrQPs+1, func(e *netlink.AttributeEncoder) { e.Uint32(attrQPN, uint32(user.HWObject().(*hca.QP).Num())) })
	}
}

func describeQP(e *netlink.AttributeEncoder, qp *hca.QP) {
	attr, typ := qp.Query(), qp.Config().Type
	if typ == ib.RC || typ == ib.UC {
		e.Uint32(attrDestQPN, uint32(attr.DestQP))
		e.Uint32(attrRecvPSN, uint32(attr.RecvPSN))
		e.Uint8(attrMigrate, uint8(attr.Migration))
	}
	e.Uint32(attrSendPSN, uint32(attr.SendPSN))
	e.Uint8(attrType, uint8(typ))
	e.Uint8(attrQPState, uint8(attr.State))
}

func nest(e *netlink.AttributeEncoder, attr uint16, put attrWriter) {
	e.Nested(attr, func(e *netlink.AttributeEncoder) error {
		put(e)
		return nil
	})
}

func summaryRecord(d *device.Device) attrWriter {
	return func(e *netlink.AttributeEncoder) {
		putDeviceName(e, d)
		nest(e, attrSummary, func(e *netlink.AttributeEncoder) {
			for _, r := range resourceTypes() {
				nest(e, attrSummary+1, func(e *netlink.AttributeEncoder) {
					e.String(attrSummary+2, r.name)
					e.Uint64(attrSummary+3, uint64(len(r.entries(d))))
				})
			}
		})
	}
}

// list returns the resources that a request chooses: all, as many to a message as
// fit a page, or else the one of a number.
func (r resourceType) list(s target, dump bool) (records []attrWriter) {
	const perMessage = 10
	chosen := slices.DeleteFunc(r.entries(s.device), func(en resource) bool {
		return s.port != nil && en.port != uint32(s.port.Num) || !dump && en.number != s.numbers[r.number]
	})
	for some := range slices.Chunk(chosen, perMessage) {
		records = append(records, func(e *netlink.AttributeEncoder) {
			if putDeviceName(e, s.device); !dump {
				r.put(e, some[0])
				return
			}
			nest(e, r.table, func(e *netlink.AttributeEncoder) {
				for _, en := range some {
					nest(e, r.table+1, func(e *netlink.AttributeEncoder) { r.put(e, en) })
				}
			})
		})
	}
	return records
}

func (r resourceType) put(e *netlink.AttributeEncoder, en resource) {
	if e.Uint32(r.number, en.number); en.port != 0 {
		e.Uint32(attrPort, en.port)
	}
	en.put(e)
}

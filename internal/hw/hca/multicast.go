package hca

import (
	"slices"
	"syscall"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
)

// Attach has a UD QP receive the packets of a multicast group, as ibv_attach_mcast does. Attaching
// twice counts once. Routing them to the port is up to the subnet manager.
func (qp *QP) Attach(gid ib.GID, lid ib.LID) error {
	const op = "attach to a multicast group"
	a := qp.adapter
	isRoCE := a.Node.LinkLayer == ib.Ethernet
	switch members := a.groups[gid]; {
	case qp.typ != ib.UD:
		return cause.Refuse(op, syscall.EINVAL, "only a UD QP can")
	case isRoCE && !gid.IsIPGroup():
		return cause.Refuse(op, syscall.EINVAL, "%v is no multicast address", gid.Addr())
	case !isRoCE && (!gid.IsMulticast() || !lid.IsMulticast()):
		return cause.Refuse(op, syscall.EINVAL,
			"GID %v and LID %#x are not both multicast, which is ff00::/8 and 0xc000 to 0xfffe",
			gid, uint16(lid))
	case slices.Contains(members, qp):
		return nil
	case len(members) == MaxGroupMembers || members == nil && len(a.groups) == MaxGroups:
		return cause.Refuse(op, syscall.ENOMEM,
			"an adapter has at most %d groups of %d QPs", MaxGroups, MaxGroupMembers)
	}
	if uplink := a.uplink(); uplink != nil && a.groups[gid] == nil {
		if err := uplink.Join(gid); err != nil {
			return cause.Refuse(op, syscall.ENOMEM, "the machine cannot join %v: %v", gid.Addr(), err)
		}
	}
	if a.groups == nil {
		a.groups = map[ib.GID][]*QP{}
	}
	a.groups[gid] = append(a.groups[gid], qp)
	qp.groups = append(qp.groups, gid)
	return nil
}

// Detach undoes Attach.
func (qp *QP) Detach(gid ib.GID) error {
	i := slices.Index(qp.groups, gid)
	if i < 0 {
		return cause.Refuse("detach from a multicast group", syscall.EINVAL,
			"the QP is not attached to %v", gid)
	}
	qp.startHeld()
	qp.groups = slices.Delete(qp.groups, i, i+1)
	groups := qp.adapter.groups
	groups[gid] = slices.DeleteFunc(groups[gid], func(member *QP) bool { return member == qp })
	if len(groups[gid]) == 0 {
		delete(groups, gid)
		if uplink := qp.adapter.uplink(); uplink != nil {
			uplink.Leave(gid)
		}
	}
	return nil
}

// uplink returns that of the adapter's port, or nil. An adapter on a real network has only one port.
func (a *Adapter) uplink() fabric.Uplink { return a.Node.EndPorts()[0].Uplink }

// Groups returns the groups that the QP is attached to.
func (qp *QP) Groups() []ib.GID { return slices.Clone(qp.groups) }

// loopsBack reports whether a packet that the adapter sends is for a group that its own QPs are
// attached to. The adapter delivers that copy itself, since no switch sends a packet back.
func (a *Adapter) loopsBack(from *fabric.Port, p *fabric.Packet) bool {
	return p.ToGroup() && len(a.groups[p.DGID]) > 0 && from.Settings().State == ib.PortActive
}

// deliverToGroup hands a multicast packet to each of the port's QPs that is attached to its group.
func (a *Adapter) deliverToGroup(port *fabric.Port, p *fabric.Packet) {
	if !p.Global || p.DestQP != ib.MulticastQPN {
		port.Dropf(p, "a multicast packet needs a GRH and QP number %v", ib.MulticastQPN)
		return
	}
	members := a.groups[p.DGID]
	if members == nil && port.IsEthernet() { // whose switches send every group to every port
		return
	}
	if members == nil {
		port.Dropf(p, "no QP is attached to %v", p.DGID)
		return
	}
	delivered := false
	for _, qp := range members {
		if qp.attr.Port == port.Num {
			delivered = true
			qp.receive(port, p)
		}
	}
	if !delivered {
		port.Dropf(p,
			"the QPs that are attached to %v are on other ports, and take packets only from their own", p.DGID)
	}
}

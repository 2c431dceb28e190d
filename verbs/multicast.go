package verbs

import (
	"net/netip"
	"syscall"

	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/ib"
)

// MulticastQP is the QP number in the [Destination] of a datagram to a multicast group.
const MulticastQP QPN = 0xffffff

// isMulticast also knows the groups of RoCE v2 over IPv4, such as ::ffff:239.1.2.3.
func (g GID) isMulticast() bool { return netip.AddrFrom16(g).Unmap().IsMulticast() }

// Attach has a UD QP receive the datagrams of a multicast group, as ibv_attach_mcast does.
// Attaching to the same group again does nothing.
//
// The fabric brings a group's datagrams to a port only while the port is a member, and the
// subnet administrator chooses the group's LID. cm.Join sees to the first, and tells the second.
// A QP that is attached also receives what it sends to the group itself.
func (qp *QP) Attach(group GID, lid LID) error {
	const op = "attach to a multicast group"
	if qp.isZero() {
		return failed(op, backend.ZeroValue("QP"))
	}
	return qp.o.do(op, func() error {
		attachedLID, attached := qp.groups[group]
		switch {
		case qp.config.Transport != UD:
			return invalid("only a UD QP can, and %s is %v", qp.o.name, qp.config.Transport)
		case !group.isMulticast():
			return invalid("%v is not a multicast GID", group)
		case attached && attachedLID != lid:
			return refuse(syscall.EEXIST, "%s is attached to %v with the LID %#x, and must be detached first",
				qp.o.name, group, attachedLID)
		case attached:
			return nil
		}
		if err := qp.back.Attach(ib.GID(group), ib.LID(lid)); err != nil {
			return err
		}
		if qp.groups == nil {
			qp.groups = map[GID]LID{}
		}
		qp.groups[group] = lid
		return nil
	})
}

// Detach undoes [QP.Attach], as ibv_detach_mcast does. Closing a QP detaches it too.
func (qp *QP) Detach(group GID) error {
	const op = "detach from a multicast group"
	if qp.isZero() {
		return failed(op, backend.ZeroValue("QP"))
	}
	return qp.o.do(op, func() error { return qp.detach(group) })
}

// detach needs the device locked.
func (qp *QP) detach(group GID) error {
	lid, attached := qp.groups[group]
	if !attached {
		return invalid("%s is not attached to %v", qp.o.name, group)
	}
	if err := qp.back.Detach(ib.GID(group), ib.LID(lid)); err != nil {
		return err
	}
	delete(qp.groups, group)
	return nil
}

// qpDestroyer is a QP as a backend.Object. It detaches the QP from its groups first, because
// Linux refuses to destroy one that is attached.
type qpDestroyer struct{ qp *QP }

func (d qpDestroyer) Destroy() error {
	for group := range d.qp.groups {
		_ = d.qp.detach(group) // if a group is left that matters, Destroy fails
	}
	return d.qp.back.Destroy()
}

//go:build linux

package netns

// This file serves the requests of route netlink that the kernel cannot, since they concern IPoIB.

import (
	"cmp"
	"maps"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/ipoib"
	"github.com/verbena-ib/verbena/internal/linux/rtnl"
)

// Owns reports whether a request is for [Space.Change], and not for the kernel.
func (s *Space) Owns(r rtnl.Request) bool {
	switch op := r.Op.(type) {
	case *rtnl.SetLink:
		return true
	case *rtnl.DeleteLink:
		l, _ := s.find(op.Target)
		return l != nil
	case *rtnl.DeleteNeighbour:
		l := s.links[int(op.Index)]
		return l != nil && l.owner.HasNeighbour(op.IP)
	default:
		return false
	}
}

// Change carries out a request that the Space owns. Its sender must have CAP_NET_ADMIN.
func (s *Space) Change(r rtnl.Request) error {
	switch op := r.Op.(type) {
	case *rtnl.SetLink:
		return s.setLink(op)
	case *rtnl.DeleteLink:
		return s.deleteLink(op)
	case *rtnl.DeleteNeighbour:
		if l := s.links[int(op.Index)]; l != nil {
			l.owner.RemoveNeighbour(op.IP)
			return nil
		}
	}
	return unix.ENODEV
}

// find returns the IPoIB interface that a request names. exists is also set for a link of another kind.
func (s *Space) find(t rtnl.Target) (l *link, exists bool) {
	var device netlink.Link
	var err error
	switch {
	case t.Index > 0:
		device, err = s.netlink.LinkByIndex(int(t.Index))
	case t.Name != "":
		device, err = s.netlink.LinkByName(t.Name)
	default:
		return nil, false
	}
	if err != nil {
		return nil, false
	}
	return s.links[device.Attrs().Index], true
}

// deleteLink removes a child. For a parent it succeeds and does nothing, as in Linux.
func (s *Space) deleteLink(op *rtnl.DeleteLink) error {
	l, _ := s.find(op.Target)
	switch {
	case l == nil:
		return unix.ENODEV
	case l.owner.IsChild():
		l.owner.Remove()
	default:
		s.hosts.net.Causes.Addf("%v was not deleted: as on Linux, it lasts as long as its port", l.owner)
	}
	return nil
}

// setLink has the errnos of Linux's rtnl_newlink.
func (s *Space) setLink(op *rtnl.SetLink) error {
	l, exists := s.find(op.Target)
	switch {
	case op.Err != nil:
		return op.Err
	case !exists && op.Create:
		return s.addChild(op)
	case !exists:
		return cause.Refuse(rtnl.OpSetLink, unix.ENODEV, "there is no such link")
	case op.Exclusive:
		return cause.Refuse(rtnl.OpSetLink, unix.EEXIST, "there is such a link already")
	case op.Replace:
		return cause.Refuse(rtnl.OpSetLink, unix.EOPNOTSUPP, "a link cannot be replaced")
	case l == nil:
		return cause.Refuse(rtnl.OpSetLink, unix.EOPNOTSUPP, "the link is of another type")
	}
	if op.Index > 0 && op.Name != "" {
		if err := s.netlink.LinkSetName(l.device, op.Name); err != nil {
			return cause.Refuse(rtnl.OpSetLink, cause.Errno(err), "it cannot be named %q", op.Name)
		}
	}
	return l.configure(op) // like Linux, it ignores a P_Key
}

// addChild has the errnos of Linux's ipoib_new_child_link.
func (s *Space) addChild(op *rtnl.SetLink) error {
	if op.Parent == nil {
		return cause.Refuse(rtnl.OpSetLink, unix.EINVAL, "a child needs a parent, as in `link ib0`")
	}
	parent := s.links[int(*op.Parent)]
	switch {
	case parent == nil:
		return cause.Refuse(rtnl.OpSetLink, unix.ENODEV, "the parent is no IPoIB interface")
	case op.Index != 0:
		return cause.Refuse(rtnl.OpSetLink, unix.EOPNOTSUPP, "a child's index cannot be chosen")
	}
	config := ipoib.Config{Name: cmp.Or(op.Name, "ipoib%d"), PKey: parent.owner.PKey(), Down: true}
	if op.PKey != nil {
		config.PKey = *op.PKey
	}
	child, err := parent.owner.AddChild(config)
	if err != nil {
		return err
	}
	if err := child.Link.(*link).configure(op); err != nil {
		child.Remove()
		return err
	}
	return nil
}

// configure applies a request's settings. The mode comes first, since it resets the MTU.
func (l *link) configure(op *rtnl.SetLink) (err error) {
	if op.Mode != nil {
		l.owner.SetConnected(*op.Mode == rtnl.Connected)
	}
	if op.UserMulticast != nil {
		l.owner.UserMulticast = *op.UserMulticast != 0
	}
	kernel := l.space.netlink
	if op.MTU != nil {
		err = kernel.LinkSetMTU(l.device, int(*op.MTU))
	}
	if err == nil && op.QueueLength != nil {
		err = kernel.LinkSetTxQLen(l.device, int(*op.QueueLength))
	}
	if err == nil && op.Group != nil {
		err = kernel.LinkSetGroup(l.device, int(*op.Group))
	}
	if err == nil && op.Alias != nil {
		err = kernel.LinkSetAlias(l.device, *op.Alias)
	}
	if err == nil && op.Up != nil {
		err = l.setUp(*op.Up)
	}
	if err != nil {
		return cause.Refuse(rtnl.OpSetLink, cause.Errno(err), "the kernel refused a setting: %v", err)
	}
	return nil
}

func (l *link) setUp(up bool) error {
	if up {
		return l.space.netlink.LinkSetUp(l.device)
	}
	return l.space.netlink.LinkSetDown(l.device)
}

// Neighbours returns the datagrams that list those of the IPoIB interfaces.
func (s *Space) Neighbours(op *rtnl.ListNeighbours) (datagrams [][]byte) {
	for _, index := range slices.Sorted(maps.Keys(s.links)) {
		for _, n := range s.links[index].owner.Neighbours() {
			datagrams = op.Append(datagrams, rtnl.Index(index), n)
		}
	}
	return datagrams
}

// Reply sends a datagram to a socket of route netlink in the namespace, without waiting. It comes
// from [Space.PortID]. It does not need the Loop.
func (s *Space) Reply(datagram []byte, to rtnl.PortID) error {
	rtnl.AddressTo(datagram, to)
	address := &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Pid: uint32(to)}
	return unix.Sendto(s.addressEvents, datagram, unix.MSG_DONTWAIT, address)
}

// PortID returns the sender of the Space's replies. It does not need the Loop.
func (s *Space) PortID() rtnl.PortID { return s.portID }

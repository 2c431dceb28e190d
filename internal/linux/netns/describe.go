//go:build linux

package netns

// This file describes the IPoIB interfaces to route netlink.

import (
	"slices"

	"github.com/verbena-ib/verbena/internal/linux/rtnl"
)

// removedLink is what an interface was when it was removed.
type removedLink struct {
	index rtnl.Index
	link  rtnl.Link
}

func (l *link) index() rtnl.Index { return rtnl.Index(l.device.Attrs().Index) }

func (l *link) describe() rtnl.Link {
	i := l.owner
	described := rtnl.Link{
		Address:       i.Address(),
		Broadcast:     i.Broadcast(),
		Parent:        l.parent,
		PKey:          i.PKey(),
		UserMulticast: i.UserMulticast,
	}
	if described.Address.Connected {
		described.Mode = rtnl.Connected
	}
	return described
}

// DescribePresent returns what the IPoIB interface with an index is.
func (s *Space) DescribePresent(index rtnl.Index) (link rtnl.Link, isIPoIB bool) {
	if l := s.links[int(index)]; l != nil {
		return l.describe(), true
	}
	return rtnl.Link{}, false
}

// Describe also knows the last ones that have been removed, since a program reads of that later.
func (s *Space) Describe(index rtnl.Index) (link rtnl.Link, isIPoIB bool) {
	if link, isIPoIB := s.DescribePresent(index); isIPoIB {
		return link, true
	}
	for _, removed := range slices.Backward(s.removed) {
		if removed.index == index {
			return removed.link, true
		}
	}
	return rtnl.Link{}, false
}

// forget takes a link out of the table.
func (s *Space) forget(l *link) {
	const maxRemoved = 256
	delete(s.links, int(l.index()))
	kept := s.removed[max(0, len(s.removed)+1-maxRemoved):]
	kept = append(kept, removedLink{index: l.index(), link: l.describe()})
	s.removed = kept
}

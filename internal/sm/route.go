package sm

import (
	"bytes"
	"context"

	"github.com/verbena-ib/verbena/internal/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// router works out one switch's linear forwarding table.
type router struct {
	*node
	table []byte  // by LID
	load  []int   // by port: the LIDs routed through it so far
	trunk []*port // those that lead to switches
	hops  int     // to the switch being routed to
}

// route sends each LID along a shortest path, by the least used of the ports
// that lie on one.
func (s *sweep) route(ctx context.Context) error {
	var routers []*router
	blocks := int(s.top)/wire.LinearBlock + 1
	for _, n := range s.nodes {
		if n.isSwitch {
			n.index = len(routers)
			routers = append(routers, newRouter(n, blocks))
		}
	}
	for _, r := range routers {
		r.attract(routers)
	}
	for _, r := range routers {
		if err := s.program(ctx, r); err != nil {
			return err
		}
	}
	return nil
}

func newRouter(n *node, blocks int) *router {
	r := &router{node: n, load: make([]int, len(n.ports))}
	r.table = bytes.Repeat([]byte{byte(fabric.NoRoute)}, blocks*wire.LinearBlock)
	for _, p := range n.ports {
		if p.peer != nil && p.peer.node.isSwitch {
			r.trunk = append(r.trunk, p)
		}
	}
	return r
}

// attract routes the switch's own LID, and those of its adapters, from everywhere.
func (r *router) attract(routers []*router) {
	lids := []ib.LID{r.ports[0].info.LID}
	r.table[lids[0]] = 0
	for _, p := range r.ports {
		if p.peer != nil && !p.peer.node.isSwitch {
			lids = append(lids, p.peer.info.LID)
			r.table[p.peer.info.LID] = byte(p.num)
		}
	}

	const unreached = -1
	for _, other := range routers {
		other.hops = unreached
	}
	r.hops = 0
	var nearer []ib.PortNum
	for queue := []*router{r}; len(queue) > 0; queue = queue[1:] {
		at := queue[0]
		nearer = nearer[:0]
		for _, p := range at.trunk {
			switch next := routers[p.peer.node.index]; {
			case next.hops == unreached:
				next.hops, queue = at.hops+1, append(queue, next)
			case next.hops < at.hops:
				nearer = append(nearer, p.num)
			}
		}
		if at != r {
			at.spread(lids, nearer)
		}
	}
}

func (r *router) spread(lids []ib.LID, ports []ib.PortNum) {
	for _, lid := range lids {
		best := ports[0]
		for _, p := range ports[1:] {
			if r.load[p] < r.load[best] {
				best = p
			}
		}
		r.table[lid] = byte(best)
		r.load[best]++
	}
}

func (s *sweep) program(ctx context.Context, r *router) error {
	to := r.ports[0].path
	var value wire.SMPData
	(&wire.SwitchInfo{LinearTop: s.top}).Put(&value)
	_, err := s.call(ctx, to, wire.AttrSwitchInfo, 0, &value)
	for block := 0; err == nil && block*wire.LinearBlock < len(r.table); block++ {
		_, err = s.call(ctx, to, wire.AttrLinearTable, uint32(block), (*wire.SMPData)(r.table[block*wire.LinearBlock:]))
	}
	return err
}

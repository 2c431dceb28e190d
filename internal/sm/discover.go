package sm

import (
	"context"
	"fmt"
	"slices"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// node is an adapter or a switch that a sweep has found.
type node struct {
	isSwitch bool
	ports    []*port // by number; nil for an adapter's ports that were not reached
	index    int     // among the switches
}

type port struct {
	node *node
	num  ib.PortNum
	path path
	info wire.PortInfo
	peer *port
}

// discover walks the fabric breadth first.
func (s *sweep) discover(ctx context.Context) error {
	own, err := s.visit(ctx, nil)
	if err != nil {
		return err
	}
	if !own.node.isSwitch {
		if err := s.cross(ctx, own); err != nil {
			return err
		}
	}
	for i := 0; i != len(s.nodes); i++ { // the list grows
		if n := s.nodes[i]; n.isSwitch {
			for _, p := range n.ports[1:] {
				if err := s.cross(ctx, p); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// cross finds what is at the other end of a port's cable.
func (s *sweep) cross(ctx context.Context, p *port) error {
	if p.peer != nil || p.info.State == ib.PortDown || len(p.path) == wire.MaxHops {
		return nil
	}
	far, err := s.visit(ctx, append(slices.Clip(p.path), p.num))
	if err == nil {
		p.peer, far.peer = far, p
	}
	return err
}

// visit records the node at the end of a path, and returns the port that the
// path enters by.
func (s *sweep) visit(ctx context.Context, to path) (*port, error) {
	data, err := s.call(ctx, to, wire.AttrNodeInfo, 0, nil)
	if err != nil {
		return nil, err
	}
	info := data.NodeInfo()
	n := s.byGUID[info.NodeGUID]
	if n == nil {
		n = &node{isSwitch: info.Type == ib.NodeSwitch, ports: make([]*port, 1+int(info.Ports))}
		s.byGUID[info.NodeGUID], s.nodes = n, append(s.nodes, n)
	}
	if int(info.LocalPort) >= len(n.ports) {
		return nil, fmt.Errorf("node %v has no port %d; two nodes may share that GUID", info.NodeGUID, info.LocalPort)
	}
	for i := range n.ports {
		num := ib.PortNum(i)
		if n.ports[num] != nil || !n.isSwitch && num != info.LocalPort {
			continue
		}
		if data, err = s.call(ctx, to, wire.AttrPortInfo, uint32(num), nil); err != nil {
			return nil, err
		}
		n.ports[num] = &port{node: n, num: num, path: to, info: data.PortInfo()}
		if !n.isSwitch || num == 0 {
			s.ends = append(s.ends, n.ports[num])
		}
	}
	return n.ports[info.LocalPort], nil
}

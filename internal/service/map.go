package service

// This file describes the cabling for a map.

import (
	"slices"
	"strings"

	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/config/levels"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
)

// PlaceKind says what a place names.
type PlaceKind string

// These are the kinds of place.
const (
	HostPlace    PlaceKind = "host"
	AdapterPlace PlaceKind = "adapter"
	SwitchPlace  PlaceKind = "switch"
	RouterPlace  PlaceKind = "router"
	PortPlace    PlaceKind = "port"
)

// Map is a fabric's hosts, switches, routers and cables, whatever their state.
type Map struct {
	Nodes []MapNode `json:"nodes"`
	// Links has the places of each cable's two ports. An adapter's comes first.
	Links [][2]string `json:"links"`
}

// MapNode is a host, a switch or a router.
type MapNode struct {
	Name string    `json:"name"`
	Kind PlaceKind `json:"kind"`
	// Level is a switch's, and otherwise 0.
	Level levels.Level `json:"level"`
}

// Map implements Service. It holds the Loop only to list the nodes and the cables.
func (l *Local) Map() (Map, error) {
	var nodes []*fabric.Node
	var cables []cluster.Cable
	err := l.do(func() error {
		listed := map[*fabric.Node]bool{}
		for _, p := range l.Cluster.AllPorts() {
			if !listed[p.Node] {
				listed[p.Node] = true
				nodes = append(nodes, p.Node)
			}
			switch peer := p.Peer(); {
			case peer == nil:
			case !listed[peer.Node], peer.Node == p.Node && peer.Num > p.Num:
				cables = append(cables, cluster.Cable{p, peer})
			}
		}
		return nil
	})

	m := Map{Nodes: []MapNode{}, Links: placesOf(cables)}
	levelOf := levelsOf(nodes, cables)
	for _, n := range nodes {
		name, _, _ := strings.Cut(n.Name, "/")
		m.Nodes = append(m.Nodes, MapNode{Name: name, Kind: kindOf(n), Level: levelOf[n]})
	}
	m.Nodes = slices.Compact(m.Nodes) // a host's adapters
	return m, err
}

// kindOf returns the kind of the first part of a node's place.
func kindOf(n *fabric.Node) PlaceKind {
	switch n.Type {
	case ib.NodeSwitch:
		return SwitchPlace
	case ib.NodeRouter:
		return RouterPlace
	default:
		return HostPlace
	}
}

func levelsOf(nodes []*fabric.Node, cables []cluster.Cable) map[*fabric.Node]levels.Level {
	index := map[*fabric.Node]int{}
	for _, n := range nodes {
		if n.Switch != nil {
			index[n] = len(index)
		}
	}
	switches := make([]levels.Switch, len(index))
	join := func(from, to *fabric.Node) {
		if from.Switch == nil || from == to {
			return
		}
		s := &switches[index[from]]
		switch {
		case ib.IsAggregationNode(to.Description):
		case to.Switch == nil:
			s.Hosts++
		case !slices.Contains(s.Neighbours, index[to]):
			s.Neighbours = append(s.Neighbours, index[to])
		}
	}
	for _, c := range cables {
		join(c[0].Node, c[1].Node)
		join(c[1].Node, c[0].Node)
	}
	assigned := levels.Assign(switches)
	levelOf := map[*fabric.Node]levels.Level{}
	for n, i := range index {
		levelOf[n] = assigned[i]
	}
	return levelOf
}

package routecheck

// This file finds credit loops. A packet keeps its buffer until the next channel of its route has a
// credit, so channels that wait for each other in a circle can deadlock (Dally and Seitz).

import (
	"iter"
	"slices"

	"github.com/verbena-ib/verbena/internal/wire"
)

// dataVLs is the most that a port operates.
const dataVLs = 8

// lanePairs is a set of the VLs that packets come and go on: bit dataVLs*in + out.
type lanePairs uint64

// channel is dataVLs times the index of the port that it leaves by, plus its VL.
type channel int32

// waitGraph says which channels wait for which.
type waitGraph struct {
	ports []*port
	next  [][]lanePairs // by the index of a port, and the number of the next that packets leave by
}

func newWaitGraph(ports []*port) waitGraph {
	g := waitGraph{ports: ports, next: make([][]lanePairs, len(ports))}
	for _, p := range ports {
		if p.joinsSwitches() {
			g.next[p.index] = make([]lanePairs, len(p.peer.node.ports))
		}
	}
	return g
}

// add notes two consecutive steps of a route.
func (g waitGraph) add(first, second step) {
	g.next[first.out.index][second.out.num] |= 1 << (dataVLs*first.vl + second.vl)
}

// withOneLane returns the graph as it would be if all packets were on VL 0.
func (g waitGraph) withOneLane() waitGraph {
	merged := newWaitGraph(g.ports)
	for i, row := range g.next {
		for num, pairs := range row {
			merged.next[i][num] = min(pairs, 1)
		}
	}
	return merged
}

// awaited yields the channels that one waits for.
func (g waitGraph) awaited(c channel) iter.Seq[channel] {
	return func(yield func(channel) bool) {
		for num, pairs := range g.next[c/dataVLs] {
			lanes := uint8(pairs >> (dataVLs * (c % dataVLs)))
			for vl := 0; lanes>>vl != 0; vl++ {
				out := g.ports[c/dataVLs].peer.node.ports[num]
				if lanes>>vl&1 != 0 && !yield(channel(dataVLs*out.index+vl)) {
					return
				}
			}
		}
	}
}

// loopSearch is Tarjan's search for strongly connected components.
type loopSearch struct {
	waitGraph
	order   []int32 // by channel: when it was reached, from 1; 0 if it has not been
	onStack []bool
	stack   []channel
	reached int32
	found   [][]Channel
}

// loops returns a loop from each component that has one.
func (g waitGraph) loops() [][]Channel {
	count := dataVLs * len(g.ports)
	s := loopSearch{waitGraph: g, order: make([]int32, count), onStack: make([]bool, count)}
	for c := range channel(count) {
		if s.order[c] == 0 {
			s.visit(c)
		}
	}
	return s.found
}

// visit returns the earliest order of a channel on the stack that one leads to.
func (s *loopSearch) visit(c channel) (earliest int32) {
	s.reached++
	s.order[c] = s.reached
	earliest = s.reached
	bottom := len(s.stack)
	s.stack = append(s.stack, c)
	s.onStack[c] = true
	isInLoop := false
	for next := range s.awaited(c) {
		if s.order[next] == 0 {
			earliest = min(earliest, s.visit(next))
		} else if s.onStack[next] {
			earliest = min(earliest, s.order[next])
		}
		isInLoop = isInLoop || s.onStack[next]
	}
	if earliest < s.order[c] {
		return earliest
	}
	if isInLoop {
		s.found = append(s.found, s.shortestLoop(c))
	}
	for _, member := range s.stack[bottom:] {
		s.onStack[member] = false
	}
	s.stack = s.stack[:bottom]
	return earliest
}

// shortestLoop searches breadth first from a channel back to it, within its component.
func (s *loopSearch) shortestLoop(first channel) (loop []Channel) {
	before := map[channel]channel{}
	for queue := []channel{first}; len(queue) > 0; queue = queue[1:] {
		for next := range s.awaited(queue[0]) {
			if _, seen := before[next]; !seen && s.onStack[next] {
				before[next] = queue[0]
				queue = append(queue, next)
			}
		}
	}
	for c := before[first]; ; c = before[c] {
		out := s.ports[c/dataVLs]
		loop = append(loop, Channel{Out: out.real, In: out.peer.real, VL: wire.VL(c % dataVLs)})
		if c == first {
			slices.Reverse(loop)
			return loop
		}
	}
}

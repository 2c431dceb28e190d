package topology

import (
	"fmt"
	"slices"

	"github.com/verbena-ib/verbena/internal/ib"
)

// The size of the default fabric.
const (
	DefaultHosts    = 2
	DefaultAdapters = 2
)

// commonRadix is the size of a switch unless a larger one is needed or asked for.
const commonRadix = 36

// FatTree returns hosts node1, node2 and so on, each with adapters hca0, hca1
// and so on of one port, on a non-blocking fat tree of up to three levels.
func FatTree(hosts, adapters int) (*Fabric, error) {
	switch {
	case hosts < 1:
		return nil, fmt.Errorf("a fabric needs at least 1 host, not %d", hosts)
	case adapters < 1 || adapters > MaxAdapters:
		return nil, fmt.Errorf("a host has from 1 to %d adapters, not %d", MaxAdapters, adapters)
	case hosts > MaxLIDs/adapters:
		return nil, fmt.Errorf("%d hosts of %d adapters need more than the %d LIDs that a subnet has",
			hosts, adapters, MaxLIDs)
	}
	t := fatTree{Fabric: new(Fabric), radix: commonRadix}
	var ends []End
	for h := range hosts {
		host := Host{Name: fmt.Sprintf("node%d", h+1)}
		for a := range adapters {
			adapter := newNode(ib.NodeCA, fmt.Sprintf("hca%d", a), 1, ib.DefaultRate())
			host.Adapters = append(host.Adapters, adapter)
			ends = append(ends, End{Node: adapter, Port: 1})
		}
		t.Hosts = append(t.Hosts, host)
	}
	for t.radix*t.radix*t.radix/4 < len(ends) { // the most that three levels can connect
		t.radix += 2
	}
	t.join(ends)
	if lids := len(ends) + len(t.Switches); lids > MaxLIDs {
		return nil, fmt.Errorf("%d adapters and their switches need %d LIDs, and a subnet has %d",
			len(ends), lids, MaxLIDs)
	}
	t.complete(func(ib.GUID) bool { return false })
	return t.Fabric, nil
}

// fatTree is a fabric that is being generated.
type fatTree struct {
	*Fabric
	radix int // the ports of each switch
}

// newSwitch adds a switch, with cables from its first ports to the given ends.
func (t *fatTree) newSwitch(below []End) *Node {
	name := fmt.Sprintf("switch%d", len(t.Switches)+1)
	s := newNode(ib.NodeSwitch, name, t.radix, ib.DefaultRate())
	t.Switches = append(t.Switches, s)
	for i, end := range below {
		t.Cables = append(t.Cables, Cable{end, {Node: s, Port: ib.PortNum(i + 1)}})
	}
	return s
}

// join connects ends to each other. If one switch cannot take them all, a row
// of switches takes half a radix each, and the i'th uplinks of the row are in
// turn joined to each other.
func (t *fatTree) join(ends []End) {
	if len(ends) <= t.radix {
		t.newSwitch(ends)
		return
	}
	half := t.radix / 2
	planes := make([][]End, half) // plane i has the i'th uplink of each switch of the row
	for len(ends) > 0 {
		n := min(half, len(ends))
		s := t.newSwitch(ends[:n])
		for i := range planes {
			planes[i] = append(planes[i], End{Node: s, Port: ib.PortNum(half + i + 1)})
		}
		ends = ends[n:]
	}
	// A short row fills a top switch only with several planes.
	planesPerSwitch := max(1, t.radix/len(planes[0]))
	for some := range slices.Chunk(planes, planesPerSwitch) {
		t.join(slices.Concat(some...))
	}
}

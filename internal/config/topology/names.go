package topology

// This file names the nodes of a dump after their descriptions.

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/verbena-ib/verbena/internal/ib"
)

var (
	// adapterDescription is the NodeDescription that a host sets: its name, and mostly the device's.
	adapterDescription = regexp.MustCompile(`^\s*(\S+)(?:\s+([A-Za-z][\w-]*\d))?\s*$`)
	// switchDescription is that of a managed switch, such as "MF0;leaf1:MQM8700/U1".
	switchDescription = regexp.MustCompile(`^MF\d+;([^:]+):`)
)

// nameAllocator hands out names that are valid and unique.
type nameAllocator map[string]int

// take returns a name that is as like the wanted one as can be. If that is no valid name, it
// starts from the other.
func (n nameAllocator) take(want, otherwise string) string {
	if !validName.MatchString(want) {
		want = otherwise
	}
	name := want
	for n[name] != 0 {
		n[want]++
		name = fmt.Sprintf("%.56s-%d", want, n[want])
	}
	n[name]++
	return name
}

// addNamedNodes names the nodes of a dump and adds them to the fabric. Hosts get their names first.
func (f *Fabric) addNamedNodes(nodes []*Node) {
	names := nameAllocator{}
	f.addHosts(nodes, names)
	for _, n := range nodes {
		want := wantedName(n)
		switch n.Type {
		case ib.NodeSwitch:
			f.Switches = append(f.Switches, n)
			n.Name = names.take(want, fmt.Sprint("switch", len(f.Switches)))
		case ib.NodeRouter:
			f.Routers = append(f.Routers, n)
			n.Name = names.take(want, fmt.Sprint("router", len(f.Routers)))
		default:
		}
	}
	f.findMadeUpNames(nodes)
}

// wantedName returns what a node's description calls it or, for an adapter, its host.
func wantedName(n *Node) string {
	if n.Type == ib.NodeCA {
		host, _ := splitDescription(n.Description)
		return host
	}
	want := strings.TrimSpace(n.Description)
	if parts := switchDescription.FindStringSubmatch(want); parts != nil {
		return parts[1]
	}
	return want
}

// findMadeUpNames lists the nodes whose names depend on the order of the file. Of those that want
// one name, that is also so for the one that has got it.
func (f *Fabric) findMadeUpNames(nodes []*Node) {
	places := f.Places()
	wasDenied := map[string]bool{}
	for _, n := range nodes {
		name, _, _ := strings.Cut(places[n], "/")
		if want := wantedName(n); name != want {
			wasDenied[want] = true
		}
	}
	for _, n := range nodes {
		if wasDenied[wantedName(n)] {
			f.Unstated.Names = append(f.Unstated.Names, n)
		}
	}
}

// addHosts groups the adapters among some nodes into hosts. Where an adapter's description does not
// name a host, or repeats, it has a host to itself.
func (f *Fabric) addHosts(nodes []*Node, names nameAllocator) {
	hosts := map[string]int{} // the index of the last that was wanted under each name
	for _, n := range nodes {
		if n.Type != ib.NodeCA {
			continue
		}
		host, adapter := splitDescription(n.Description)
		n.Name = adapter
		i, known := hosts[host]
		if !known || !f.Hosts[i].hasRoomFor(adapter) {
			i = len(f.Hosts)
			hosts[host] = i
			f.Hosts = append(f.Hosts, Host{Name: names.take(host, fmt.Sprint("host", i+1))})
		}
		f.Hosts[i].Adapters = append(f.Hosts[i].Adapters, n)
	}
	for _, h := range f.Hosts {
		slices.SortFunc(h.Adapters, func(a, b *Node) int { return strings.Compare(a.Name, b.Name) })
	}
}

// splitDescription returns the names in an adapter's description. The host's may be empty.
func splitDescription(description string) (host, adapter string) {
	const defaultAdapter = "hca0"
	parts := adapterDescription.FindStringSubmatch(description)
	switch {
	case parts == nil:
		return "", defaultAdapter
	case !validName.MatchString(parts[2]):
		return parts[1], defaultAdapter
	}
	return parts[1], parts[2]
}

// hasRoomFor reports whether the host can take another adapter, of a given name.
func (h Host) hasRoomFor(adapter string) bool {
	nameTaken := slices.ContainsFunc(h.Adapters, func(a *Node) bool { return a.Name == adapter })
	return len(h.Adapters) < MaxAdapters && !nameTaken
}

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
	// adapterDescription is what a host writes there: its name, and mostly the device's.
	adapterDescription = regexp.MustCompile(`^\s*(\S+)(?:\s+([A-Za-z][\w-]*\d))?\s*$`)
	// switchDescription is that of a managed switch, such as "MF0;leaf1:MQM8700/U1".
	switchDescription = regexp.MustCompile(`^MF\d+;([^:]+):`)
)

// nameAllocator hands out names that are valid and unique.
type nameAllocator map[string]int

// take returns a name as like the wanted one as can be.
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

// addNamedNodes adds nodes, and groups the adapters into hosts. Where an adapter's
// description does not name a host, or repeats, it has a host to itself.
func (f *Fabric) addNamedNodes(nodes []*Node) {
	taken, hosts := nameAllocator{}, map[string]int{}
	for _, n := range nodes {
		if n.Type != ib.NodeCA {
			continue
		}
		host := ""
		if n.Name = "hca0"; adapterDescription.MatchString(n.Description) {
			parts := adapterDescription.FindStringSubmatch(n.Description)
			if host = parts[1]; validName.MatchString(parts[2]) {
				n.Name = parts[2]
			}
		}
		i, known := hosts[host]
		if !known || len(f.Hosts[i].Adapters) == MaxAdapters || slices.ContainsFunc(f.Hosts[i].Adapters, func(a *Node) bool { return a.Name == n.Name }) {
			i, hosts[host] = len(f.Hosts), len(f.Hosts)
			f.Hosts = append(f.Hosts, Host{Name: taken.take(host, fmt.Sprint("host", i+1))})
		}
		f.Hosts[i].Adapters = append(f.Hosts[i].Adapters, n)
	}
	for _, h := range f.Hosts {
		slices.SortFunc(h.Adapters, func(a, b *Node) int { return strings.Compare(a.Name, b.Name) })
	}
	for _, n := range nodes {
		want := strings.TrimSpace(n.Description)
		if parts := switchDescription.FindStringSubmatch(want); parts != nil {
			want = parts[1]
		}
		switch n.Type {
		case ib.NodeSwitch:
			f.Switches = append(f.Switches, n)
			n.Name = taken.take(want, fmt.Sprint("switch", len(f.Switches)))
		case ib.NodeRouter:
			f.Routers = append(f.Routers, n)
			n.Name = taken.take(want, fmt.Sprint("router", len(f.Routers)))
		default:
		}
	}
}

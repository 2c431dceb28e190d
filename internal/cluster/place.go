package cluster

// This file resolves places: HOST, HOST/ADAPTER, HOST/ADAPTER/PORT, SWITCH, SWITCH/PORT, a GUID, a LID,
// or a list of those.

import (
	"fmt"
	"slices"
	"strings"

	"github.com/verbena-ib/verbena/internal/hostlist"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
)

// maxPlaceParts is the number of parts in HOST/ADAPTER/PORT.
const maxPlaceParts = 3

// HostIndex returns the position in Hosts of the host that has a name, or an adapter or a port of
// a GUID or a LID.
func (c *Cluster) HostIndex(name string) (int, error) {
	if i := c.hostNamed(name); i >= 0 && !c.isRemoved(i) {
		return i, nil
	}
	if !strings.Contains(name, "/") {
		ports, err := resolve(c.adapterPorts(), name)
		if err != nil {
			return 0, err
		}
		if ports != nil {
			return c.positions[ports[0]].host - 1, nil
		}
	}
	return 0, fmt.Errorf("there is no host %q; the hosts are %s", name, choices(c.HostNames()))
}

// adapterPorts returns the ports of every adapter, also of those that have been pulled out.
func (c *Cluster) adapterPorts() (ports []*fabric.Port) {
	for _, slots := range c.slots {
		ports = append(ports, portsOf(slots)...)
	}
	return ports
}

// AllPorts returns the ports of every adapter, switch and router.
func (c *Cluster) AllPorts() []*fabric.Port {
	ports := c.adapterPorts()
	for _, n := range slices.Concat(c.Switches, c.Routers) {
		ports = append(ports, n.AllPorts()...)
	}
	return ports
}

// Ports returns the ports at a place, of which there is at least one. The empty place has every
// adapter's ports.
func (c *Cluster) Ports(place string) ([]*fabric.Port, error) {
	if place == "" {
		return c.adapterPorts(), nil
	}
	all := c.AllPorts()
	if hostlist.IsList(place) {
		return portsOfList(all, place)
	}
	found, err := resolve(all, place)
	if err == nil && found == nil {
		err = noSuchPlace(all, place)
	}
	return found, err
}

func noSuchPlace(all []*fabric.Port, place string) error {
	return fmt.Errorf("there is no place %q; the choices are %s", place, choices(placesNear(all, place)))
}

// slotsAt returns the adapters at a place, which must name nothing else.
func (c *Cluster) slotsAt(place string) (found []slot, err error) {
	ports, err := c.Ports(place)
	if err != nil {
		return nil, err
	}
	for _, p := range ports {
		if !c.isAdapterPort(p) {
			return nil, fmt.Errorf("%v has no adapter; the hosts are %s", p.Node, choices(c.HostNames()))
		}
		found = append(found, c.slotOf(p))
	}
	return slices.Compact(found), nil
}

// switchesAt returns the switches that a place names, which must name nothing else.
func (c *Cluster) switchesAt(place string) (switches []*fabric.Node, _ error) {
	ports, err := c.Ports(place)
	isNamed := map[*fabric.Node]bool{}
	for _, p := range ports {
		if p.Num == 0 {
			isNamed[p.Node] = true
			switches = append(switches, p.Node)
		}
	}
	if switches != nil && !slices.ContainsFunc(ports, func(p *fabric.Port) bool { return !isNamed[p.Node] }) {
		return switches, nil
	}
	if err != nil && hostlist.IsList(place) {
		return nil, err // which names the item
	}
	var names []string
	for _, s := range c.Switches {
		names = append(names, s.Name)
	}
	return nil, fmt.Errorf("there is no switch %q; the switches are %s", place, choices(names))
}

// cabledAt returns the ports at a place that have a cable, of which there must be some.
func (c *Cluster) cabledAt(place string) ([]*fabric.Port, error) {
	ports, err := c.Ports(place)
	if err != nil {
		return nil, err
	}
	ports = slices.DeleteFunc(ports, func(p *fabric.Port) bool { return p.Peer() == nil })
	if len(ports) == 0 {
		return nil, fmt.Errorf("%s has no cable; 'verbena stat' shows those that there are", place)
	}
	return ports, nil
}

// matcher reports whether a port is at a place.
type matcher func(p *fabric.Port, place string) bool

func byName(p *fabric.Port, place string) bool {
	// Most ports can be ruled out without the cost of spelling their names.
	node := p.Node.Name
	if !strings.HasPrefix(place, node) && !strings.HasPrefix(node+"/", place) {
		return false
	}
	return strings.HasPrefix(p.String()+"/", strings.TrimSuffix(place, "/")+"/")
}

func byGUID(p *fabric.Port, place string) bool {
	g, err := ib.ParseGUID(place)
	return err == nil && g != 0 && (p.GUID == g || p.Node.GUID == g)
}

func match(ports []*fabric.Port, place string, matches matcher) (found []*fabric.Port) {
	for _, p := range ports {
		if matches(p, place) {
			found = append(found, p)
		}
	}
	return found
}

// placesNear returns what a place that does not exist may have meant: the places just below the
// longest part of it that does exist.
func placesNear(ports []*fabric.Port, place string) (places []string) {
	parts := strings.Split(place, "/")
	depth := min(len(parts), maxPlaceParts)
	for ; depth > 1; depth-- {
		parent := strings.Join(parts[:depth-1], "/")
		if below := match(ports, parent, byName); len(below) > 0 {
			ports = below
			break
		}
	}
	for _, p := range ports {
		places = append(places, firstParts(p.String(), depth))
	}
	return slices.Compact(places)
}

// choices lists the first few of some names, for an error.
func choices(names []string) string {
	const most = 12
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

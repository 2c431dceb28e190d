package cluster

import (
	"fmt"
	"slices"
	"strings"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
)

// HostIndex returns the position in Hosts of the host with a name, or with an
// adapter or port of a GUID.
func (c *Cluster) HostIndex(name string) (int, error) {
	names := c.hostNames()
	if i := slices.Index(names, name); i >= 0 {
		return i, nil
	}
	for i, slots := range c.slots {
		if len(match(portsOf(slots), name, byGUID)) > 0 {
			return i, nil
		}
	}
	return 0, fmt.Errorf("there is no host %q; the hosts are %s", name, choices(names))
}

func (c *Cluster) hostNames() (names []string) {
	for _, h := range c.Hosts {
		names = append(names, h.Name)
	}
	return names
}

func portsOf(slots []slot) (ports []*fabric.Port) {
	for _, s := range slots {
		ports = append(ports, s.adapter.Node.EndPorts()...)
	}
	return ports
}

// Ports returns the ports at a place: HOST, HOST/ADAPTER, HOST/ADAPTER/PORT,
// SWITCH, SWITCH/PORT or a GUID. The empty place has every adapter's ports.
func (c *Cluster) Ports(place string) ([]*fabric.Port, error) {
	var all []*fabric.Port
	for _, slots := range c.slots {
		all = append(all, portsOf(slots)...)
	}
	if place == "" {
		return all, nil
	}
	for _, s := range c.Switches {
		all = append(append(all, s.Port(0)), s.Ports()...)
	}
	for _, r := range c.Routers {
		all = append(all, r.Ports()...)
	}
	for _, matches := range []matcher{byName, byGUID} {
		if found := match(all, place, matches); len(found) > 0 {
			return found, nil
		}
	}
	return nil, fmt.Errorf("there is no place %q; the choices are %s", place, choices(near(all, place)))
}

type matcher func(p *fabric.Port, place string) bool

func byName(p *fabric.Port, place string) bool {
	// Most ports are ruled out without spelling their names.
	if name := p.Node.Name; !strings.HasPrefix(place, name) && !strings.HasPrefix(name+"/", place) {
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

// near lists the places just below the longest part of a place that exists.
func near(all []*fabric.Port, place string) (places []string) {
	parts := strings.Split(place, "/")
	depth := min(len(parts), 3)
	for ; depth > 1; depth-- {
		if below := match(all, strings.Join(parts[:depth-1], "/"), byName); len(below) > 0 {
			all = below
			break
		}
	}
	for _, p := range all {
		parts := strings.Split(p.String(), "/")
		if name := strings.Join(parts[:min(depth, len(parts))], "/"); places == nil || places[len(places)-1] != name {
			places = append(places, name)
		}
	}
	return places
}

func choices(names []string) string {
	const most = 12
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

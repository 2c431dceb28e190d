package cluster

// This file adds a host to a running fabric, and chooses where its cables go.

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
)

func (c *Cluster) addHost(change Change, done *Changed) error {
	model, modelErr := c.modelHost(change.Like)
	err := cmp.Or(c.checkNewName(change.Place), c.checkNewHostName(change.Place), modelErr,
		checkCount("a host", change.Adapters, "adapters", topology.MaxAdapters),
		checkCount("an adapter", change.Ports, "ports", topology.MaxAdapterPorts))
	if err != nil {
		return err
	}
	host, modelPorts := describeNewHost(change, model)
	peers, err := c.peersOfNewHost(change, modelPorts)
	if err != nil {
		return err
	}
	if err := c.completeNodes(change, host.Adapters); err != nil {
		return err
	}
	slots, err := c.startNewHost(host)
	if err != nil {
		return err
	}
	for _, s := range slots {
		done.Nodes = append(done.Nodes, s.adapter.Node)
	}
	for i, p := range portsOf(slots) {
		if peers[i] != nil {
			done.plug(Cable{p, peers[i]})
		}
	}
	return nil
}

// checkNewHostName refuses a name that a resolver would take for another host's.
func (c *Cluster) checkNewHostName(name string) error {
	if strings.EqualFold(name, "localhost") {
		return fmt.Errorf("a new host cannot be called %s, which on every host means that host itself", name)
	}
	for _, other := range c.HostNames() {
		if strings.EqualFold(name, other) {
			return fmt.Errorf("there is already a host called %s, and host names ignore case", other)
		}
	}
	return nil
}

// describeNewHost describes a host that takes after the adapters of a model. It also returns, for each of
// its ports, the one that it takes after.
func describeNewHost(change Change, model []slot) (host topology.Host, modelPorts []*fabric.Port) {
	host.Name = change.Place
	for i := range cmp.Or(change.Adapters, len(model)) {
		like := model[i%len(model)]
		name := like.name
		if change.Adapters != 0 && change.Adapters != len(model) {
			name = fmt.Sprint("hca", i)
		}
		ports := like.adapter.Node.Ports()
		adapter := describeNode(like.adapter.Node, like.name).Sibling(name, cmp.Or(change.Ports, len(ports)))
		host.Adapters = append(host.Adapters, adapter)
		for p := range adapter.Ports {
			modelPorts = append(modelPorts, ports[p%len(ports)])
		}
	}
	return host, modelPorts
}

// modelHost returns the adapters of the host of a name or, given none, of the last host.
func (c *Cluster) modelHost(name string) ([]slot, error) {
	if name == "" {
		names := c.HostNames()
		name = names[len(names)-1]
	}
	i, err := c.HostIndex(name)
	if err != nil {
		return nil, err
	}
	return c.slots[i], nil
}

// peersOfNewHost returns the port that each port of a new host is to be cabled to, or nil for no cable.
func (c *Cluster) peersOfNewHost(change Change, models []*fabric.Port) (peers []*fabric.Port, err error) {
	places := change.To
	if len(places) == 1 {
		if _, err := c.switchesAt(places[0]); err == nil {
			places = slices.Repeat(places, len(models))
		}
	}
	switch {
	case len(places) > 0 && change.NoCables:
		return nil, errors.New("a host cannot both be cabled to some places and have no cables")
	case len(places) > len(models):
		return nil, fmt.Errorf("there are %d places to cable %s to, and it has only %d ports",
			len(places), change.Place, len(models))
	}
	peers = make([]*fabric.Port, len(models))
	for i, model := range models {
		switch {
		case i < len(places):
			peers[i], err = c.freePortAt(places[i], peers)
			if err == nil {
				err = checkLayers(model.Node.LinkLayer, peers[i])
			}
		case len(places) == 0 && !change.NoCables && model.Peer() != nil:
			peers[i], err = c.freePortBeside(model, peers)
		}
		if err != nil {
			return nil, err
		}
	}
	return peers, nil
}

// freePortBeside returns a free port of the switch that an adapter's port is on, or else of another in
// its subnet that has adapters.
func (c *Cluster) freePortBeside(model *fabric.Port, spokenFor []*fabric.Port) (*fabric.Port, error) {
	hasAdapter := func(p *fabric.Port) bool { return p.Peer() != nil && p.Peer().Node.Type == ib.NodeCA }
	for _, end := range append([]*fabric.Port{model.Peer().End()}, c.subnets[model].ends...) {
		if end.Node.Switch == nil || !slices.ContainsFunc(end.Node.Ports(), hasAdapter) {
			continue
		}
		if p := firstFree(end.Node.Ports(), spokenFor); p != nil {
			return p, nil
		}
	}
	return nil, fmt.Errorf("no switch with hosts in the subnet of %v has a free port; "+
		"say where the new host's cables go, or give it none", model)
}

// startNewHost makes a host's adapters and attaches their clients. If that fails, it leaves none.
func (c *Cluster) startNewHost(h topology.Host) ([]slot, error) {
	index := c.hostNamed(h.Name)
	if index < 0 && len(c.Hosts) >= topology.MaxLIDs {
		return nil, fmt.Errorf("a fabric has at most %d hosts in its life; use the name of one that was removed",
			topology.MaxLIDs)
	}
	count, lastGUID := len(c.Hosts), c.lastGUID
	if index < 0 {
		index = c.appendHost(h.Name)
	}
	c.Hosts[index].Down = false
	c.newBuilder().makeAdapters(h, index)
	if err := c.setPresent(c.slots[index], true); err != nil {
		c.Hosts[index].Down = true
		c.takeApart(c.Hosts[index])
		c.dropAdapters(index, new(Changed))
		c.Hosts = c.Hosts[:count] // no Roster has the rest
		c.slots = c.slots[:count]
		c.lastGUID = lastGUID
		return nil, err
	}
	return c.slots[index], nil
}

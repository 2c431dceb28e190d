package cluster

// This file adds hosts and switches to a running fabric, and removes them.
//
// A host's index labels its processes and makes its addresses, so it never changes and never passes to
// another host. A host that is removed stays in Hosts, down and with no slots, for one of its name.

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
)

// Roster is a copy of Hosts, for those who do not hold the Loop. Each change of the fabric makes a new one.
type Roster struct{ Hosts []*device.Host }

// Roster returns the latest. It does not need the Loop.
func (c *Cluster) Roster() *Roster { return c.roster.Load() }

// publishHosts makes a new Roster. It can share the array, as what has been published never changes.
func (c *Cluster) publishHosts() { c.roster.Store(&Roster{Hosts: c.Hosts}) }

// isRemoved reports whether the host with an index has left the fabric.
func (c *Cluster) isRemoved(host int) bool { return c.slots[host] == nil }

// hostNamed returns the index of the host of a name, even if that has been removed, or -1.
func (c *Cluster) hostNamed(name string) int {
	return slices.IndexFunc(c.Hosts, func(h *device.Host) bool { return h.Name == name })
}

func (c *Cluster) checkNewName(name string) error {
	if i := c.hostNamed(name); i >= 0 && !c.isRemoved(i) {
		return fmt.Errorf("there is already a host called %s", name)
	}
	isNamed := func(n *fabric.Node) bool { return n.Name == name }
	if slices.ContainsFunc(c.Switches, isNamed) || slices.ContainsFunc(c.Routers, isNamed) {
		return fmt.Errorf("there is already a switch or a router called %s", name)
	}
	return topology.CheckName(name)
}

// checkCount refuses a number of parts that is out of range. 0 stands for the usual number.
func checkCount(whole string, count int, parts string, most int) error {
	if count < 0 || count > most {
		return fmt.Errorf("%s has from 1 to %d %s, not %d", whole, most, parts, count)
	}
	return nil
}

func (c *Cluster) addHost(change Change, done *Changed) error {
	model, modelErr := c.modelHost(change.Like)
	err := cmp.Or(c.checkNewName(change.Place), modelErr,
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

// completeNodes gives new nodes their rate, GUIDs and descriptions. A GUID that it chooses is one that no
// node of this fabric has had.
func (c *Cluster) completeNodes(change Change, nodes []*topology.Node) error {
	if len(change.GUIDs) > len(nodes) {
		return fmt.Errorf("there are %d GUIDs for %s, which takes at most %d",
			len(change.GUIDs), change.Place, len(nodes))
	}
	if _, err := ib.ParseRate(change.Rate.String()); err != nil && change.Rate != (ib.Rate{}) {
		return err
	}
	owners := map[ib.GUID]string{0: "reserved"}
	existing := c.endPorts()
	for _, p := range existing {
		owners[p.GUID] = "that of " + p.String()
		owners[p.Node.GUID] = "that of " + p.Node.Name
	}
	for _, guid := range change.GUIDs {
		if owners[guid] != "" {
			return fmt.Errorf("the GUID %v is %s", guid, owners[guid])
		}
		owners[guid] = "given twice"
	}
	isTaken := func(guid ib.GUID) bool { return owners[guid] != "" }
	ends := len(existing)
	for i, n := range nodes {
		guid := c.lastGUID + ib.GUID(i+1)*topology.GUIDStep
		if i < len(change.GUIDs) {
			guid = change.GUIDs[i]
			n.GUID = guid
		}
		if change.Rate != (ib.Rate{}) {
			n.SetRate(change.Rate)
		}
		description := n.Name
		ends++
		if n.Type == ib.NodeCA {
			description = change.Place + " " + n.Name
			ends += len(n.Ports) - 1
		}
		n.Complete(guid, description, isTaken)
		owners[n.GUID] = "new"
		for _, p := range n.Ports {
			owners[p.GUID] = "new"
		}
	}
	if ends > topology.MaxLIDs {
		return fmt.Errorf("with %s, the fabric would need more than %d LIDs", change.Place, topology.MaxLIDs)
	}
	return nil
}

// noteGUID keeps lastGUID at the highest of those that Verbena would choose.
func (c *Cluster) noteGUID(guid ib.GUID) {
	if guid>>32 == c.lastGUID>>32 {
		c.lastGUID = max(c.lastGUID, guid-guid%topology.GUIDStep)
	}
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
		c.takeApart(c.Hosts[index])
		c.dropAdapters(index, new(Changed))
		c.Hosts = c.Hosts[:count] // no Roster has the rest
		c.slots = c.slots[:count]
		c.lastGUID = lastGUID
		return nil, err
	}
	return c.slots[index], nil
}

// takeApart undoes the start of a host on which nothing has run.
func (c *Cluster) takeApart(h *device.Host) {
	h.Down = true
	removeAdapters(h)
	if c.Machines != nil {
		c.Machines.Forget(h)
	}
}

// removeHosts crashes hosts, and takes their adapters and cables away.
func (c *Cluster) removeHosts(change Change, done *Changed) error {
	hosts, err := c.hostsAt(change.Place)
	if err != nil {
		return err
	}
	if len(hosts) == len(c.HostNames()) {
		return errors.New("a fabric needs at least 1 host")
	}
	if err := c.crash(hosts); err != nil {
		return err
	}
	for _, h := range hosts {
		c.dropAdapters(slices.Index(c.Hosts, h), done)
	}
	return nil
}

// dropAdapters forgets the adapters of a host that is down, and all that was set on them.
func (c *Cluster) dropAdapters(host int, done *Changed) {
	isGone := func(s slot) bool { return s.host == c.Hosts[host] }
	c.failures = slices.DeleteFunc(c.failures, func(f *failure) bool {
		f.slots = slices.DeleteFunc(slices.Clone(f.slots), isGone)
		return len(f.slots) == 0
	})
	c.installHooks()
	for _, s := range c.slots[host] {
		for _, p := range s.adapter.Node.Ports() {
			delete(c.positions, p)
			delete(c.interfaces, p)
		}
		c.dropNode(s.adapter.Node, done)
	}
	c.slots[host] = nil
}

func (c *Cluster) dropNode(node *fabric.Node, done *Changed) {
	done.Nodes = append(done.Nodes, node)
	done.unplug(node.Ports()...)
	c.Net.RemoveNode(node)
	node.Endpoint.(*hca.Adapter).Discard()
}

func (c *Cluster) addSwitch(change Change, done *Changed) error {
	model, modelErr := c.modelSwitch(change.Like)
	err := cmp.Or(c.checkNewName(change.Place), modelErr,
		checkCount("a switch", change.Ports, "ports", topology.MaxSwitchPorts))
	if err != nil {
		return err
	}
	description := model.Sibling(change.Place, cmp.Or(change.Ports, len(model.Ports)))
	if err := c.completeNodes(change, []*topology.Node{description}); err != nil {
		return err
	}
	node := c.newBuilder().makeNode(description, description.Name)
	c.Switches = append(c.Switches, node)
	done.Nodes = append(done.Nodes, node)
	return nil
}

// modelSwitch describes the switch of a name or, given none, the last switch. If there is none, it
// describes one that suits the last adapter.
func (c *Cluster) modelSwitch(name string) (*topology.Node, error) {
	switches := c.Switches
	if name != "" {
		var err error
		if switches, err = c.switchesAt(name); err != nil {
			return nil, err
		}
	}
	if len(switches) == 0 {
		ports := c.adapterPorts()
		last := ports[len(ports)-1]
		return topology.NewSwitch(last.Node.LinkLayer, last.BestRate()), nil
	}
	last := switches[len(switches)-1]
	return describeNode(last, last.Name), nil
}

func (c *Cluster) removeSwitches(change Change, done *Changed) error {
	switches, err := c.switchesAt(change.Place)
	if err != nil {
		return err
	}
	for _, node := range switches {
		c.Switches = slices.DeleteFunc(c.Switches, func(n *fabric.Node) bool { return n == node })
		c.dropNode(node, done)
	}
	return nil
}

package cluster

// This file gives the new nodes of a running fabric their names and GUIDs, adds switches, and removes
// hosts and switches.

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
)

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
		switches, err = c.switchesAt(name)
		if err != nil {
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

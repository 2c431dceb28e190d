package service

// This file changes a fabric's cabling, and tells subscribers of that.

import (
	"fmt"
	"slices"
	"strings"

	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/loop"
)

// TopologyChange is a change of the fabric's hosts, switches or cables.
type TopologyChange struct {
	// Action is the command, such as "cable move", and Place its first argument.
	Action cluster.Action `json:"action"`
	Place  string         `json:"place"`
	// Nodes are the places of the adapters or switches that have come or gone.
	Nodes []string `json:"nodes"`
	// Unplugged and Plugged are the cables that have gone and come, each as the places of its ends.
	Unplugged [][2]string `json:"unplugged"`
	Plugged   [][2]string `json:"plugged"`
}

func (c *TopologyChange) String() string {
	const most = 4
	var parts []string
	for _, ends := range c.Unplugged {
		parts = append(parts, fmt.Sprintf("%s was unplugged from %s", ends[0], ends[1]))
	}
	for _, ends := range c.Plugged {
		parts = append(parts, fmt.Sprintf("%s was cabled to %s", ends[0], ends[1]))
	}
	if others := len(parts) - most; others > 0 {
		parts = append(parts[:most], fmt.Sprintf("and %d more cables", others))
	}
	return strings.TrimSuffix(fmt.Sprintf("%s %s: %s", c.Action, c.Place, strings.Join(parts, "; ")), ": ")
}

// Recable implements Service.
func (l *Local) Recable(change cluster.Change) error {
	return l.change(func() error {
		done, err := l.Cluster.Recable(change)
		if done != nil && l.events != nil {
			l.events.recabled(change, done)
		}
		return err
	})
}

// recabled publishes a change ahead of the port events that it causes, and follows the nodes that there
// are now.
func (p *publisher) recabled(change cluster.Change, done *cluster.Changed) {
	news := &TopologyChange{
		Action: change.Action, Place: change.Place, Nodes: []string{},
		Unplugged: placesOf(done.Unplugged), Plugged: placesOf(done.Plugged),
	}
	var ports []*fabric.Port // of the nodes
	for _, node := range done.Nodes {
		news.Nodes = append(news.Nodes, node.Name)
		ports = append(ports, node.AllPorts()...)
	}
	touched := slices.Clone(ports)
	for _, cable := range slices.Concat(done.Unplugged, done.Plugged) {
		touched = append(touched, cable[:]...)
	}
	for _, s := range p.subscriptions {
		if s.filter.Place != "" {
			atPlace, _ := p.service.Cluster.Ports(s.filter.Place) // which may have gone, or come back
			s.cover(atPlace)
		}
	}
	covers := func(s *subscription) bool { return slices.ContainsFunc(touched, s.coversPort) }
	p.publish(Event{Kind: TopologyEvent, Topology: news}, covers)

	if change.Action == cluster.RemoveHost || change.Action == cluster.RemoveSwitch {
		p.net.Defer(loop.Func(func() { p.forget(ports) })) // after their last events
	}
	for _, host := range p.service.Cluster.Hosts {
		host.OnObject = p.objectChanged
	}
	if p.traffic != nil && ports != nil {
		p.traffic.listPorts()
	}
}

// forget drops what is known of ports that have been removed.
func (p *publisher) forget(ports []*fabric.Port) {
	for _, port := range ports {
		delete(p.published, port)
	}
}

func placesOf(cables []cluster.Cable) [][2]string {
	places := [][2]string{}
	for _, c := range cables {
		places = append(places, [2]string{c[0].String(), c[1].String()})
	}
	return places
}

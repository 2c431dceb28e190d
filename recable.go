package verbena

// This file adds, removes and moves the parts of a running fabric.

import (
	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/verbs"
)

// HostConfig describes a host for [Fabric.AddHost]. The zero value is a host like the fabric's last,
// each of whose ports is cabled to a free port beside that host's.
type HostConfig struct {
	// Like names the host to take after, if not the last.
	Like string
	// Adapters is their number, and Ports that of each one's ports, unless they are 0.
	Adapters, Ports int
	// Rate, such as "4xHDR", is that of all ports, unless it is empty.
	Rate string
	// GUIDs are the node GUIDs of the first adapters. The others get GUIDs that no node has had.
	GUIDs []verbs.GUID
	// To has the place that each port is cabled to, in order, or one switch for all.
	To []string
	// NoCables leaves the host without cables.
	NoCables bool
}

// SwitchConfig describes a switch for [Fabric.AddSwitch]. The zero value is one like the fabric's last.
type SwitchConfig struct {
	// Like names the switch to take after, if not the last.
	Like string
	// Ports is their number, unless it is 0.
	Ports int
	// Rate, such as "4xHDR", is that of all ports, unless it is empty.
	Rate string
	// GUID is the node GUID. 0 chooses one that no node has had.
	GUID verbs.GUID
}

// AddHost adds a host. When it returns, the ports that a subnet manager can reach are active.
func (f *Fabric) AddHost(name string, c HostConfig) error {
	change := cluster.Change{
		Action: cluster.AddHost, Place: name, To: c.To, NoCables: c.NoCables,
		Like: c.Like, Adapters: c.Adapters, Ports: c.Ports,
	}
	for _, guid := range c.GUIDs {
		change.GUIDs = append(change.GUIDs, ib.GUID(guid))
	}
	return f.addNode(change, c.Rate)
}

// AddSwitch adds a switch, which has no cables.
func (f *Fabric) AddSwitch(name string, c SwitchConfig) error {
	change := cluster.Change{Action: cluster.AddSwitch, Place: name, Like: c.Like, Ports: c.Ports}
	if c.GUID != 0 {
		change.GUIDs = []ib.GUID{ib.GUID(c.GUID)}
	}
	return f.addNode(change, c.Rate)
}

func (f *Fabric) addNode(change cluster.Change, rate string) (err error) {
	if rate != "" {
		change.Rate, err = ib.ParseRate(rate)
		if err != nil {
			return err
		}
	}
	return f.running().Recable(change)
}

func (f *Fabric) recable(action cluster.Action, place string, to ...string) error {
	return f.running().Recable(cluster.Change{Action: action, Place: place, To: to})
}

// RemoveHost takes a host and its cables away. What is open on it fails as after [Fabric.Disable], and
// must still be closed.
func (f *Fabric) RemoveHost(name string) error { return f.recable(cluster.RemoveHost, name) }

// RemoveSwitch takes a switch and its cables away.
func (f *Fabric) RemoveSwitch(name string) error { return f.recable(cluster.RemoveSwitch, name) }

// AddCable plugs a new cable in. A place that has several ports stands for the first that is free.
func (f *Fabric) AddCable(from, to string) error { return f.recable(cluster.AddCable, from, to) }

// RemoveCable takes the cables at a place away. Unlike [Fabric.LinkDown], it frees their ports, and a
// part of the fabric that it cuts off gets a subnet manager of its own.
func (f *Fabric) RemoveCable(place string) error { return f.recable(cluster.RemoveCable, place) }

// MoveCable pulls out the end of a cable that is at one place, and plugs it into the first free port at
// another. The cable keeps its faults.
func (f *Fabric) MoveCable(from, to string) error { return f.recable(cluster.MoveCable, from, to) }

package cluster

// This file changes the cabling of a running fabric. Each change checks all that it can before it
// touches anything. addhost.go and nodes.go add and remove hosts and switches.

import (
	"errors"
	"fmt"
	"slices"

	"github.com/verbena-ib/verbena/internal/config/fault"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
)

// Action is a kind of Change, as the command line spells it.
type Action string

// The changes that a running fabric takes.
const (
	AddHost      Action = "host add"
	RemoveHost   Action = "host remove"
	AddSwitch    Action = "switch add"
	RemoveSwitch Action = "switch remove"
	AddCable     Action = "cable add"
	RemoveCable  Action = "cable remove"
	MoveCable    Action = "cable move"
)

// Change adds, removes or moves a part of a fabric.
type Change struct {
	Action Action
	// Place is the name of a new host or switch, what is to be removed, one end of a new cable, or
	// the end of a cable that is to move.
	Place string
	// To is the other end of a new cable, or where a cable's end moves to. For a new host it has a
	// place for each port in order, or one switch for all.
	To []string `json:",omitzero"`

	// The rest describes a new host or switch. What is left out is as on the one that Like names, or
	// else on the last one.
	Like     string    `json:",omitzero"`
	Adapters int       `json:",omitzero"` // of a host
	Ports    int       `json:",omitzero"` // of a switch, or of each adapter
	Rate     ib.Rate   `json:",omitzero"`
	GUIDs    []ib.GUID `json:",omitzero"` // of the switch, or of the first adapters
	// NoCables leaves a new host without cables, where To is empty.
	NoCables bool `json:",omitzero"`
}

// Changed says what a Change has done.
type Changed struct {
	// Nodes are the adapters or switches that have come or gone.
	Nodes []*fabric.Node
	// Unplugged and Plugged are the cables that have gone and come.
	Unplugged, Plugged []Cable
}

// Cable is the two ports that a cable joins.
type Cable [2]*fabric.Port

// Recable makes a change, and starts and stops the managers of the subnets that it splits and joins. It has
// taken effect once the cluster has settled. It returns nil if it has refused the change.
func (c *Cluster) Recable(change Change) (*Changed, error) {
	apply, known := map[Action]func(Change, *Changed) error{
		AddHost: c.addHost, RemoveHost: c.removeHosts,
		AddSwitch: c.addSwitch, RemoveSwitch: c.removeSwitches,
		AddCable: c.addCable, RemoveCable: c.removeCables, MoveCable: c.moveCable,
	}[change.Action]
	switch {
	case !known:
		return nil, fmt.Errorf("this fabric does not know the change %.40q", change.Action)
	case c.Outside:
		return nil, errors.New("this fabric is on a real network, whose cabling Verbena cannot change")
	case change.Place == "" || slices.Contains(change.To, ""):
		return nil, fmt.Errorf("%s cannot take an empty name or place", change.Action)
	}
	done := new(Changed)
	if err := apply(change, done); err != nil {
		return nil, err
	}
	c.publishHosts()
	return done, c.manageSubnets()
}

func (done *Changed) plug(cable Cable) {
	fabric.Connect(cable[0], cable[1])
	done.Plugged = append(done.Plugged, cable)
}

// unplug pulls out the cables of those of some ports that have one.
func (done *Changed) unplug(ports ...*fabric.Port) {
	for _, p := range ports {
		if far := p.Peer(); far != nil {
			p.Disconnect()
			done.Unplugged = append(done.Unplugged, Cable{p, far})
		}
	}
}

func (c *Cluster) addCable(change Change, done *Changed) error {
	if len(change.To) != 1 {
		return errors.New("a cable has two ends")
	}
	near, err := c.freePortAt(change.Place, nil)
	if err != nil {
		return err
	}
	far, err := c.freePortAt(change.To[0], []*fabric.Port{near})
	if err != nil {
		return err
	}
	if err := checkLayers(near.Node.LinkLayer, far); err != nil {
		return err
	}
	done.plug(Cable{near, far})
	return nil
}

func (c *Cluster) removeCables(change Change, done *Changed) error {
	ports, err := c.cabledAt(change.Place)
	if err != nil {
		return err
	}
	done.unplug(ports...)
	return nil
}

// moveCable plugs one end of a cable in elsewhere. It is the same cable, so it keeps its faults.
func (c *Cluster) moveCable(change Change, done *Changed) error {
	if len(change.To) != 1 {
		return errors.New("the end of a cable moves to one place")
	}
	ends, err := c.cabledAt(change.Place)
	if err != nil {
		return err
	}
	from, staying := ends[0], ends[0].Peer()
	if len(ends) > 1 {
		return fmt.Errorf("%s has %d cables; say which, as in %v", change.Place, len(ends), from)
	}
	to, err := c.freePortAt(change.To[0], nil)
	if err != nil {
		return err
	}
	if err := checkLayers(staying.Node.LinkLayer, to); err != nil {
		return err
	}
	wasCut, impairment := staying.IsCut(), staying.Impairment()
	done.unplug(staying)
	// The link stays down until it has its faults, so that it trains only once.
	fabric.ConnectCut(staying, to)
	c.changeLink(staying, fault.Fault{Action: fault.Impair, Impairment: impairment})
	staying.SetCut(wasCut)
	done.Plugged = append(done.Plugged, Cable{staying, to})
	return nil
}

// freePortAt returns the first port at a place that has no cable and is not spoken for.
func (c *Cluster) freePortAt(place string, spokenFor []*fabric.Port) (*fabric.Port, error) {
	ports, err := c.Ports(place)
	if err != nil {
		return nil, err
	}
	if p := firstFree(ports, spokenFor); p != nil {
		return p, nil
	}
	switch p := ports[0]; {
	case len(ports) > 1:
		return nil, fmt.Errorf("%s has no free port", place)
	case p.Num == 0:
		return nil, fmt.Errorf("%v is inside its switch, and takes no cable", p)
	case p.Peer() == nil:
		return nil, fmt.Errorf("%v is named twice, and takes one end of one cable", p)
	default:
		return nil, fmt.Errorf("%v already has a cable, to %v", p, p.Peer())
	}
}

func firstFree(ports, spokenFor []*fabric.Port) *fabric.Port {
	for _, p := range ports {
		if p.Num != 0 && p.Peer() == nil && !slices.Contains(spokenFor, p) {
			return p
		}
	}
	return nil
}

func checkLayers(near ib.LinkLayer, far *fabric.Port) error {
	if near != far.Node.LinkLayer {
		return fmt.Errorf("a cable cannot join %v to %v, which is %v", near, far, far.Node.LinkLayer)
	}
	return nil
}

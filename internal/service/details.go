package service

// This file says all that is known of one port, adapter, host or switch.

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
)

// Details describes one place.
type Details struct {
	// Place has its names, also if it was given by a GUID or a LID.
	Place string    `json:"place"`
	Kind  PlaceKind `json:"kind"`
	// Ports has at least one.
	Ports []PortDetails `json:"ports"`
}

// PortDetails is a Port, with what is too much to give for each port of a fabric.
type PortDetails struct {
	Port
	// Adapter is the place of the port's adapter, if it is on one.
	Adapter string `json:"adapter"`
	// Description is that of the port's node.
	Description string `json:"description"`
	// Cut says that a fault has cut the port's cable.
	Cut        bool                 `json:"cut"`
	Counters   []Counter            `json:"counters"`
	Partitions []cluster.Membership `json:"partitions"`
}

// Counter is one of a port's counters, by perfquery's name.
type Counter struct {
	Name string `json:"name"`
	// Value is text in JSON, whose readers may have no integers of 64 bits.
	Value uint64 `json:"value,string"`
}

// Details implements Service.
func (l *Local) Details(place string) (Details, error) {
	if place == "" {
		return Details{}, errors.New("no place is given")
	}
	return query(l, func() (Details, error) {
		ports, err := l.Cluster.Ports(place)
		if err != nil {
			return Details{}, err
		}
		d, err := nameOne(place, ports)
		if err != nil {
			return Details{}, err
		}
		l.Cluster.Net.CountGrants()
		for _, p := range ports {
			d.Ports = append(d.Ports, l.detailPort(p))
		}
		return d, nil
	})
}

// nameOne returns the name and the kind of the one place that has some ports.
func nameOne(given string, ports []*fabric.Port) (Details, error) {
	first := ports[0]
	top, _, _ := strings.Cut(first.Node.Name, "/")
	isElsewhere := func(p *fabric.Port) bool { return p.Node != first.Node }
	switch name := strings.TrimSuffix(given, "/"); {
	case name == top:
		return Details{Place: top, Kind: kindOf(first.Node)}, nil
	case name == first.Node.Name:
		return Details{Place: name, Kind: AdapterPlace}, nil
	case len(ports) == 1:
		return Details{Place: first.String(), Kind: PortPlace}, nil
	case slices.ContainsFunc(ports, isElsewhere) || len(ports) < len(first.Node.Ports()):
		return Details{}, fmt.Errorf("%s is several places; choose one", given)
	case first.Node.Name == top:
		return Details{Place: top, Kind: kindOf(first.Node)}, nil
	}
	return Details{Place: first.Node.Name, Kind: AdapterPlace}, nil
}

func (l *Local) detailPort(p *fabric.Port) PortDetails {
	d := PortDetails{
		Port: l.describePort(p), Description: p.Node.Description, Cut: p.IsCut(), Partitions: l.Cluster.Memberships(p),
	}
	if p.Node.Type == ib.NodeCA {
		d.Adapter = p.Node.Name
	}
	for counter, value := range p.CountedSoFar() {
		d.Counters = append(d.Counters, Counter{Name: ib.Counter(counter).Name(), Value: value})
	}
	return d
}

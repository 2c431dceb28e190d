package service

// This file says what is wrong with ports.

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
)

// Health is the worst that is wrong with a port.
type Health string

// These are the kinds of Health, the worst first.
const (
	// Off is for the ports of an adapter that is gone, and for port 0 of a switch that is off.
	Off Health = "off"
	// Down is for a port that has a cable and no link.
	Down Health = "down"
	// Inactive is for one that has a link, and waits for a subnet manager.
	Inactive Health = "inactive"
	// Degraded is for a link that runs below the rate that both ends support.
	Degraded Health = "degraded"
	// Erring is for a port that has counted errors, or whose link is impaired.
	Erring  Health = "erring"
	Healthy Health = ""
)

// healthOf is quick enough to be asked of every port each second. A port without a cable is not expected to be up.
func healthOf(p *fabric.Port) Health {
	switch hasCable := p.Peer() != nil; {
	case p.Node.Off() && p.Node.Switch != nil && p.Num != 0:
		return Healthy // port 0 says it for all
	case p.Node.Off():
		return Off
	case hasCable && p.Phys() != ib.PhysLinkUp:
		return Down
	case hasCable && p.Settings().State != ib.PortActive:
		return Inactive
	case p.Degraded():
		return Degraded
	}
	if counters := p.CountedSoFar(); p.Impaired() || counters.Errors() != nil {
		return Erring
	}
	return Healthy
}

// Problems implements Service.
func (l *Local) Problems(place string) ([]Port, error) {
	return query(l, func() ([]Port, error) {
		ports, err := l.portsOrAll(place)
		if place == "" {
			ports = l.Cluster.AllPorts()
		}
		var wrong []Port
		l.Cluster.Net.CountGrants()
		for _, p := range ports {
			if healthOf(p) != Healthy {
				wrong = append(wrong, l.describePort(p))
			}
		}
		return wrong, err
	})
}

// problemsOf returns what is wrong with a port, which has been described.
func problemsOf(p *fabric.Port, port *Port) (problems []string) {
	switch port.Health {
	case Healthy:
		return nil
	case Off:
		return []string{whyOff(p, port)}
	case Down:
		problems = append(problems, fmt.Sprintf("down (%s)", port.Physical))
	case Inactive:
		problems = append(problems, fmt.Sprintf("%v, not Active", port.State))
	case Degraded:
		problems = append(problems, fmt.Sprintf("%s, could be %s", port.Rate, port.SupportedRate))
	}
	var settings []string
	for _, name := range slices.Sorted(maps.Keys(port.Impairment)) {
		if showsInRate := name == "width" || name == "speed"; !showsInRate || port.Health != Degraded {
			settings = append(settings, name+" "+port.Impairment[name])
		}
	}
	if settings != nil {
		problems = append(problems, "impaired with "+strings.Join(settings, " and "))
	}
	for _, name := range slices.Sorted(maps.Keys(port.Errors)) {
		problems = append(problems, fmt.Sprint(name, " ", port.Errors[name]))
	}
	return problems
}

func whyOff(p *fabric.Port, port *Port) string {
	switch {
	case port.HostDown:
		return "host down"
	case p.Node.Switch == nil:
		return "removed"
	}
	return "switched off"
}

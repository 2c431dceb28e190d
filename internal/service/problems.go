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
			if port := l.describePort(p); port.Problems != nil {
				wrong = append(wrong, port)
			}
		}
		return wrong, err
	})
}

// problemsOf returns what is wrong with a port, which has been described. One without a cable is not expected to be up.
func problemsOf(p *fabric.Port, port *Port) (problems []string) {
	switch {
	case port.HostDown:
		return []string{"host down"}
	case !port.Present && p.Node.Switch == nil:
		return []string{"removed"}
	case !port.Present && p.Num == 0:
		return []string{"switched off"}
	case !port.Present:
		return nil // port 0 says it for all
	case port.Peer != "" && p.Phys() != ib.PhysLinkUp:
		problems = append(problems, fmt.Sprintf("down (%s)", port.Physical))
	case port.Peer != "" && ib.PortState(port.State) != ib.PortActive:
		problems = append(problems, fmt.Sprintf("%v, not Active", port.State))
	case port.Degraded:
		problems = append(problems, fmt.Sprintf("%s, could be %s", port.Rate, port.SupportedRate))
	}
	var settings []string
	for _, name := range slices.Sorted(maps.Keys(port.Impairment)) {
		if name != "width" && name != "speed" { // which show in the rate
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

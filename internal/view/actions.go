package view

// This file has the faults that the page offers, and the commands that do the same.

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/config/fault"
	"github.com/verbena-ib/verbena/internal/service"
	"github.com/verbena-ib/verbena/internal/shellword"
)

// Action is a button that injects a fault, or undoes one.
type Action struct {
	Label   string         `json:"label"`
	Fault   fault.Settings `json:"fault"`
	Command string         `json:"command"`
}

// FaultInForce is a fault that has not been undone.
type FaultInForce struct {
	Command string `json:"command"`
	Undo    Action `json:"undo"`
}

// onFabric adds a fabric's name, if it needs one, to a command line.
func onFabric(command, name string) string {
	if name == "" {
		return command
	}
	return strings.Replace(command, "verbena ", "verbena --name "+shellword.Quote(name)+" ", 1)
}

func newAction(label string, settings fault.Settings, name string) Action {
	return Action{Label: label, Fault: settings, Command: onFabric(settings.Command(), name)}
}

func describeFaults(faults []cluster.FaultInForce, name string) []FaultInForce {
	all := []FaultInForce{}
	for _, f := range faults {
		all = append(all, FaultInForce{
			Command: onFabric(f.Fault.Command(), name),
			Undo:    newAction("Undo", f.Undo, name),
		})
	}
	return all
}

// actionsAt returns those that would change something at a place.
func actionsAt(at service.Details, name string) []Action {
	actions := []Action{}
	offer := func(label string, do fault.Action, place string) {
		actions = append(actions, newAction(label, fault.At(do, place), name))
	}
	offerIfAny := func(label string, do fault.Action, applies func(service.PortDetails) bool) {
		if slices.ContainsFunc(at.Ports, applies) {
			offer(label, do, at.Place)
		}
	}
	offerIfAny("Cut", fault.LinkDown, func(p service.PortDetails) bool { return p.Peer != "" && !p.Cut })
	offerIfAny("Mend", fault.LinkUp, func(p service.PortDetails) bool { return p.Cut })
	offerIfAny("Clear", fault.Impair, func(p service.PortDetails) bool { return p.Impaired })

	first := at.Ports[0]
	host, _, _ := strings.Cut(at.Place, "/")
	switch {
	case at.Kind == service.SwitchPlace && first.Present:
		offer("Turn off", fault.SwitchDown, at.Place)
	case at.Kind == service.SwitchPlace:
		offer("Turn on", fault.SwitchUp, at.Place)
	case first.HostDown:
		offer("Restart", fault.HostUp, host)
		return actions
	case at.Kind == service.HostPlace:
		offer("Crash", fault.HostDown, host)
	}
	for i, p := range at.Ports {
		switch {
		case p.Adapter == "", i > 0 && p.Adapter == at.Ports[i-1].Adapter:
		case p.Present:
			offer("Unplug", fault.Disable, p.Adapter)
		default:
			offer("Plug in", fault.Enable, p.Adapter)
		}
	}
	return actions
}

// maxFaultBytes is the longest fault that the server reads.
const maxFaultBytes = 64 << 10

func readFault(r *http.Request) (fault.Fault, error) {
	var settings fault.Settings
	if err := json.NewDecoder(io.LimitReader(r.Body, maxFaultBytes)).Decode(&settings); err != nil {
		return fault.Fault{}, fmt.Errorf("a fault is a JSON object of texts, of at most %d bytes: %w",
			maxFaultBytes, err)
	}
	return fault.Parse(settings)
}

func (s *Server) describeFault(r *http.Request) (Action, error) {
	f, err := readFault(r)
	if err != nil {
		return Action{}, err
	}
	return newAction("", f.Settings, s.name), nil
}

func (s *Server) applyFault(r *http.Request) (Action, error) {
	f, err := readFault(r)
	if err != nil {
		return Action{}, err
	}
	defer s.watcher.wake() // not every fault has an event
	return newAction("", f.Settings, s.name), s.fabric.Apply(f)
}

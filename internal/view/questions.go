package view

// This file answers what the page asks about a selection.

import (
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/service"
)

// answer returns a handler that sends a function's result as JSON, or its error as text.
func answer[T any](s *Server, f func(*http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		result, err := f(r)
		if err != nil {
			s.refuse(w, err)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(result) // the tab may have gone
	}
}

// refuse sends an error, with a status that says whether the request or the fabric is at fault.
func (s *Server) refuse(w http.ResponseWriter, err error) {
	status := http.StatusBadRequest
	if _, gone := s.fabric.Status(); gone != nil {
		status = http.StatusServiceUnavailable
	}
	http.Error(w, err.Error(), status)
}

// Details is all that the page shows of a place.
type Details struct {
	service.Details
	Processes []Process `json:"processes"`
	Actions   []Action  `json:"actions"`
	History   []Sample  `json:"history"`
}

// Process is what a process holds on one adapter.
type Process struct {
	PID     int    `json:"pid"`
	Command string `json:"command"`
	Adapter string `json:"adapter"`
	// QPs has the first mostQPs.
	QPs          []cluster.Object `json:"qps"`
	OtherQPs     int              `json:"other_qps"`
	OtherObjects int              `json:"other_objects"`
}

const mostQPs = 100

func (s *Server) details(r *http.Request) (Details, error) {
	at, err := s.fabric.Details(r.FormValue("place"))
	if err != nil {
		return Details{}, err
	}
	details := Details{
		Details:   at,
		Processes: []Process{},
		Actions:   actionsAt(at, s.name),
		History:   s.watcher.history.at(at.Place, time.Now()),
	}
	if at.Ports[0].Adapter == "" {
		return details, nil
	}
	holders, err := s.fabric.Resources(at.Place)
	for _, holder := range holders {
		details.Processes = append(details.Processes, processOf(holder))
	}
	return details, err
}

func processOf(holder cluster.ProcessResources) Process {
	p := Process{PID: holder.PID, Command: holder.Command, Adapter: holder.Adapter, QPs: []cluster.Object{}}
	for _, o := range holder.Objects {
		switch {
		case !strings.HasPrefix(o.Name, "QP "):
			p.OtherObjects++
		case len(p.QPs) < mostQPs:
			p.QPs = append(p.QPs, o)
		default:
			p.OtherQPs++
		}
	}
	return p
}

func (s *Server) places(r *http.Request) ([]string, error) {
	places, err := s.fabric.Places(r.FormValue("start"))
	return append([]string{}, places...), err
}

func (s *Server) route(r *http.Request) (service.Route, error) {
	return s.fabric.Route(r.FormValue("from"), r.FormValue("to"))
}

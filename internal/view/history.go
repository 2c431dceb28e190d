package view

// This file keeps the traffic of the last minutes, so that a tab that has just opened can plot it.

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/verbena-ib/verbena/internal/service"
)

const (
	historySpan = 5 * time.Minute
	// mostReadings bounds the history's memory. It shortens the span if over 3,000 ports are busy all the time.
	mostReadings = 1 << 20
)

type history struct {
	mu        sync.Mutex
	intervals []interval // the oldest first
	readings  int        // of ports, in all of them
}

type interval struct {
	end     time.Time
	traffic *service.Traffic
}

// Sample is the traffic of a place in one second, in bytes a second.
type Sample struct {
	// Age is the number of seconds since then.
	Age      float64 `json:"age"`
	Sent     float64 `json:"sent"`
	Received float64 `json:"received"`
}

func (h *history) clear() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.intervals = nil
	h.readings = 0
}

func (h *history) add(end time.Time, traffic *service.Traffic) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.intervals = append(h.intervals, interval{end: end, traffic: traffic})
	h.readings += len(traffic.Ports)
	for h.readings > mostReadings || end.Sub(h.intervals[0].end) > historySpan {
		h.readings -= len(h.intervals[0].traffic.Ports)
		h.intervals = slices.Delete(h.intervals, 0, 1)
	}
}

// at returns the samples of the seconds in which a place has carried anything, the oldest first.
func (h *history) at(place string, now time.Time) []Sample {
	h.mu.Lock()
	defer h.mu.Unlock()
	samples := []Sample{}
	below := place + "/"
	for _, i := range h.intervals {
		sample := Sample{Age: now.Sub(i.end).Seconds()}
		for _, p := range i.traffic.Ports {
			if p.Place == place || strings.HasPrefix(p.Place, below) {
				sample.Sent += float64(p.Sent) / i.traffic.Seconds
				sample.Received += float64(p.Received) / i.traffic.Seconds
			}
		}
		if sample.Sent+sample.Received > 0 && now.Sub(i.end) <= historySpan {
			samples = append(samples, sample)
		}
	}
	return samples
}

package cli

// This file has `stat --watch`.

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"golang.org/x/term"

	"github.com/verbena-ib/verbena/internal/service"
)

// newScreen clears a terminal.
func newScreen(w io.Writer) {
	if isTerminal(os.Stdout) {
		fmt.Fprint(w, "\x1b[H\x1b[2J")
	}
}

// screenRows returns how many ports the terminal has room for, or 0 if the output is none.
func screenRows() int {
	const otherLines = 3 // the heading, the summary and the cursor
	_, height, err := term.GetSize(int(os.Stdout.Fd()))
	if err != nil || height == 0 {
		return 0
	}
	return max(1, height-otherLines)
}

// watchPorts shows the traffic of each second. If top is not 0, or the ports do not fit on the terminal, that is only
// the traffic of the busiest.
func (a *app) watchPorts(ctx context.Context, w io.Writer, place string, top int, asJSON bool) error {
	if top > 0 {
		return a.watchBusiest(ctx, w, place, func() int { return top }, asJSON)
	}
	rates := ratePrinter{before: map[string]service.Port{}, readAt: time.Now()}
	for {
		ports, err := a.fabric.Ports(place)
		switch room := screenRows(); {
		case err != nil:
		case asJSON:
			err = json.NewEncoder(w).Encode(portsReport{ports})
		case room > 0 && len(ports) > room:
			return a.watchBusiest(ctx, w, place, screenRows, false)
		default:
			newScreen(w)
			rates.print(w, ports, time.Now())
		}
		if err != nil {
			return err
		}
		time.Sleep(time.Second)
	}
}

// watchBusiest costs a large fabric little, since its events have only the ports that carry something.
func (a *app) watchBusiest(ctx context.Context, w io.Writer, place string, rows func() int, asJSON bool) error {
	filter := service.EventFilter{Place: place, Kinds: []service.EventKind{service.TrafficEvent}}
	events, err := a.fabric.Events(ctx, filter)
	if err != nil {
		return err
	}
	show := func(t service.Traffic) error {
		busy := len(t.Ports)
		t.Ports = busiest(t.Ports, rows())
		if asJSON {
			return json.NewEncoder(w).Encode(t)
		}
		newScreen(w)
		printBusiest(w, t, busy)
		return nil
	}
	if err := show(service.Traffic{Ports: []service.PortTraffic{}}); err != nil {
		return err
	}
	for e, err := range events {
		if errors.Is(err, service.ErrClosed) {
			break
		}
		if err == nil && e.Traffic != nil {
			err = show(*e.Traffic)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// busiest returns the n ports that have carried the most, in that order.
func busiest(ports []service.PortTraffic, n int) []service.PortTraffic {
	ports = slices.Clone(ports) // subscribers share them
	slices.SortStableFunc(ports, func(a, b service.PortTraffic) int {
		return cmp.Compare(b.Sent+b.Received, a.Sent+a.Received)
	})
	return ports[:min(n, len(ports))]
}

func printBusiest(w io.Writer, t service.Traffic, busy int) {
	table(w, "PORT\tSENDING\tRECEIVING", t.Ports, func(p service.PortTraffic) string {
		return fmt.Sprintf("%s\t%s\t%s", p.Place, gigabits(p.Sent, t.Seconds), gigabits(p.Received, t.Seconds))
	})
	if busy == 0 {
		fmt.Fprintln(w, "no port has traffic")
	} else {
		fmt.Fprintf(w, "the busiest %d of %d ports with traffic\n", len(t.Ports), busy)
	}
}

func gigabits(bytes uint64, seconds float64) string {
	return fmt.Sprintf("%.3f Gb/s", float64(bytes)*8/1e9/seconds)
}

// ratePrinter turns successive readings of ports' counters into rates.
type ratePrinter struct {
	before map[string]service.Port // by place
	readAt time.Time
}

func (r *ratePrinter) print(w io.Writer, ports []service.Port, now time.Time) {
	seconds := now.Sub(r.readAt).Seconds()
	r.readAt = now
	rate := func(before, after uint64) string {
		return gigabits(after-min(after, before), seconds) // counters can be reset
	}
	table(w, "PORT\tSTATE\tSENDING\tRECEIVING", ports, func(p service.Port) string {
		old, isKnown := r.before[p.Place]
		if !isKnown {
			old = p
		}
		r.before[p.Place] = p
		return fmt.Sprintf("%s\t%s\t%s\t%s",
			p.Place, p.Condition(), rate(old.Sent, p.Sent), rate(old.Received, p.Received))
	})
}

package fabric

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/verbena-ib/verbena/internal/ib"
)

// changeLog is an Observer that keeps the names of what has changed.
type changeLog map[string]bool

func (l changeLog) PortChanged(p *Port)   { l[p.String()] = true }
func (l changeLog) RoutesChanged(n *Node) { l[n.Name] = true }

func TestTheObserverHearsOfChanges(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*rig)
		want   string
	}{
		"a cut cable":   {func(r *rig) { r.a.SetCut(true) }, "a/1 s/1"},
		"a setting":     {func(r *rig) { r.b.SetCapability(ib.CapIsSM, true) }, "b/1"},
		"an impairment": {func(r *rig) { r.c.Impair(Impairment{Delay: time.Second}) }, "c/1"},
		"a route":       {func(r *rig) { r.s.Switch.SetRoutes(lidB, []ib.PortNum{4}) }, "s"},
		"the top":       {func(r *rig) { r.t.Switch.SetTop(lidT) }, "t"},
		"a group":       {func(r *rig) { r.t.Switch.SetGroup(ib.FirstMulticastLID, PortSet{2}) }, "t"},
		"a power cut":   {func(r *rig) { r.t.SetOff(true) }, "b/1 s/3 s/4 t t/0 t/1 t/2 t/3 t/4"},
		"traffic":       {func(r *rig) { r.send(newPacket(lidB, 8)) }, ""},
		"the same values again": {func(r *rig) {
			r.a.Configure(r.a.Settings())
			r.s.Switch.SetRoutes(lidB, []ib.PortNum{3})
			r.s.Switch.SetTop(unusedLID)
			r.s.Switch.SetGroup(ib.FirstMulticastLID, PortSet{})
		}, ""},
	} {
		r := newRig(t)
		log := changeLog{}
		r.net.Observer = log
		c.change(r)
		if got := strings.Join(slices.Sorted(maps.Keys(log)), " "); got != c.want {
			t.Errorf("after %s the observer heard of %q, want %q", name, got, c.want)
		}
	}
}

package verbena_test

import (
	"slices"
	"testing"
	"time"

	"github.com/verbena-ib/verbena"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
	"github.com/verbena-ib/verbena/mad"
)

func TestASickCableIsListedAndCounted(t *testing.T) {
	simulate(t, func(t *testing.T, f *verbena.Fabric) {
		const place = "node2/hca0/1"
		ok(t, f.Impair(place, verbena.Impairment{
			Width: 1, Speed: "QDR", BitErrorRate: 1e-10, FlapUp: time.Minute, FlapDown: 30 * time.Second,
		}))
		ok(t, f.SetCounter(place, "SymbolErrorCounter", 1000))
		if port := Must(f.Ports(place))[0]; !port.Degraded || port.Gbps != 10 {
			t.Errorf("the port is %+v", port)
		}
		want := []verbena.Fault{{
			Place:   place,
			Command: "verbena link impair node2/hca0/1 --ber 1e-10 --flap 1m0s/30s --speed QDR --width 1x",
			Undo:    "verbena link impair node2/hca0/1 --clear",
		}}
		if got := Must(f.Faults()); !slices.Equal(got, want) {
			t.Errorf("the faults are %v", got)
		}

		// It is up for 70.5 s of these, with an error a second, and goes down once more.
		time.Sleep(100500 * time.Millisecond)
		client := Must(mad.Open(f.Host("node1"), "hca0", 0))
		defer client.Close()
		counters := Must(client.Counters(t.Context(), Must(f.Ports(place))[0].LID, 1))
		if counters.SymbolErrors != 1070 || counters.LinkDowned != 2 {
			t.Errorf("the counters are %+v", counters)
		}

		ok(t, f.Impair(place, verbena.Impairment{}))
		if left := Must(f.Faults()); left != nil || Must(f.Ports(place))[0].Degraded {
			t.Errorf("the mended link has the faults %v, or is degraded", left)
		}
	})
}

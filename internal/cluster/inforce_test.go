package cluster_test

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/config/fault"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
)

func applySettings(c *Fabric, s fault.Settings) {
	c.Change(func() { Must(0, c.Apply(Must(fault.Parse(s)))) })
}

func faultsOf(c *Fabric) (all []cluster.FaultInForce, commands []string) {
	c.Net.Do(func() { all = c.Faults() })
	for _, f := range all {
		commands = append(commands, f.Fault.Command())
	}
	return all, commands
}

func TestFaultsInForceCanBeUndoneAndRepeated(t *testing.T) {
	c := FromYAML(t, Ring+`
faults:
  - {do: hca disable, place: b}
  - {do: switch down, place: u}
  - {do: link down, place: t/6}
  - {do: link impair, place: t/1, width: 1, speed: qdr, ber: 1e-15, flap: 1h, delay: 5us, rate: 1gbit}
  - {do: counter set, place: s/1, counter: symbol_error, value: 65000}
  - {do: fail, what: ibv_reg_mr, nth: 2, errno: EIO, place: a}
  - {do: link down, place: a, after: 1h}`)
	want := []string{
		"verbena hca disable b/x",
		"verbena switch down u",
		"verbena link impair c/x/1 --ber 1e-15 --delay 5us --flap 1h0m0s/1s --rate 1Gb/s --speed QDR --width 1x",
		"verbena link down t/5",
		"verbena fail reg_mr --errno EIO --nth 2 --on a",
	}
	all, got := faultsOf(c)
	if !slices.Equal(got, want) {
		t.Fatalf("the faults are %q, want %q", got, want)
	}
	for _, f := range all {
		applySettings(c, f.Undo)
	}
	if _, left := faultsOf(c); left != nil || c.Path("b", "c") == nil {
		t.Fatalf("undoing them leaves %q, and the path %v", left, c.Path("b", "c"))
	}
	for _, f := range all {
		applySettings(c, f.Fault)
	}
	if _, got := faultsOf(c); !slices.Equal(got, want) {
		t.Errorf("repeating them gives %q, want %q", got, want)
	}
}

func TestACrashedHostIsOneFault(t *testing.T) {
	c := FromYAML(t, Ring+`
faults:
  - {do: hca disable, place: b, orderly: true}
  - {do: host down, place: b}
  - {do: host down, place: c}`)
	all, got := faultsOf(c)
	if want := []string{"verbena host down b", "verbena host down c"}; !slices.Equal(got, want) {
		t.Fatalf("the faults are %q, want %q", got, want)
	}
	for _, f := range all {
		applySettings(c, f.Undo)
	}
	if _, left := faultsOf(c); left != nil || c.Path("b", "c") == nil {
		t.Errorf("undoing them leaves %q, and the path %v", left, c.Path("b", "c"))
	}
}

func TestAPrintedFabricKeepsImpairmentsAndFailures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := FromYAML(t, Ring+`
faults:
  - {do: link impair, place: a, loss: 1%}
  - {do: link impair, place: c, width: 1x, ber: 1e-15, flap: 10s/1h}
  - {do: link impair, place: b, delay: 1us}
  - {do: fail, what: reg_mr, nth: 2, errno: EIO, place: "a,b,c"}
  - {do: fail, what: create_qp, place: b}
  - {do: fail, what: completion, nth: all}
  - {do: hca disable, place: b}`)
		time.Sleep(time.Minute) // until the link that flaps is down
		want := []string{
			"verbena link impair a/x/1 --loss 1%",
			"verbena link impair c/x/1 --ber 1e-15 --flap 10s/1h0m0s --width 1x",
			"verbena fail reg_mr --errno EIO --nth 2 --on a/x,c/x",
			"verbena fail completion --nth all",
		}
		if _, got := faultsOf(FromYAML(t, strings.TrimPrefix(asFile(c), "version: 1\n"))); !slices.Equal(got, want) {
			t.Errorf("the faults are %q, want %q", got, want)
		}
	})
}

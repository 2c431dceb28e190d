package topology

import (
	"fmt"
	"os"
	"reflect"
	"slices"
	"testing"

	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
)

const exampleLimits = "../../../examples/small-card.yaml"

func TestEachLimitHasItsKey(t *testing.T) {
	f := must(Parse("f", []byte(`{version: 1, hosts: [{name: a, adapters: [{name: x, limits: {
		max_qp: 1, max_cq: 2, max_srq: 3, max_pd: 4, max_mr: 5, max_mw: 6, max_ah: 7,
		max_qp_wr: 8, max_sge: 9, max_srq_wr: 10, max_srq_sge: 11, max_cqe: 12,
		max_inline_data: 13, max_qp_init_rd_atom: 14, max_qp_rd_atom: 15,
		atomics: false, on_demand_paging: no}}]}]}`)))
	want := ib.Limits{
		QPs: 1, CQs: 2, SRQs: 3, PDs: 4, MRs: 5, MWs: 6, AHs: 7,
		WRs: 8, SGEs: 9, SRQWRs: 10, SRQSGEs: 11, CQEs: 12,
		Inline: 13, RdAtomic: 14, DestRdAtomic: 15,
	}
	if got := *f.Adapters()[0].Limits; got != want {
		t.Errorf("the limits are %+v, want %+v", got, want)
	}
	if keys, fields := len(LimitKeys(&want)), reflect.TypeOf(want).NumField(); keys != fields {
		t.Errorf("there are %d keys for %d limits", keys, fields)
	}
}

func TestAdaptersInheritEachLimitOfTheFile(t *testing.T) {
	f := must(Parse("f", []byte(`
version: 1
limits: {max_sge: 2, atomics: false}
hosts:
  - name: a
    adapters:
      - {name: plain}
      - {name: own, limits: {max_sge: 3, max_inline_data: 0}}
      - {name: full, limits: {max_sge: 32, atomics: true}}
switches: [{name: s}]`)))
	plain := hca.FullLimits()
	plain.SGEs = 2
	plain.Atomics = false
	own := plain
	own.SGEs = 3
	own.Inline = 0
	for i, want := range []*ib.Limits{&plain, &own, nil} {
		if a := f.Adapters()[i]; !reflect.DeepEqual(a.Limits, want) {
			t.Errorf("%s has the limits %+v, want %+v", a.Name, a.Limits, want)
		}
	}
	if got := f.Switches[0].Limits; got != nil {
		t.Errorf("the switch has the limits %+v", got)
	}
}

func TestPortsInheritTheirMTU(t *testing.T) {
	f := must(Parse("f", []byte(`
version: 1
mtu: 2048
hosts:
  - name: a
    adapters:
      - {name: x}
      - {name: y, mtu: 1024, ports: [{}, {mtu: 256}, {mtu: 4096}]}
switches: [{name: s, mtu: 512, ports: [{mtu: 4096}, {}]}]
routers: [{name: r}]`)))
	adapters, s := f.Adapters(), f.Switches[0]
	ports := slices.Concat(
		adapters[0].Ports, adapters[1].Ports, []Port{s.Port0}, s.Ports, f.Routers[0].Ports)
	var got []int
	for _, p := range ports {
		got = append(got, p.MTUCap().Bytes())
	}
	if want := []int{2048, 1024, 256, 4096, 512, 4096, 512, 2048}; !slices.Equal(got, want) {
		t.Errorf("the MTUs are %v, want %v", got, want)
	}
}

func TestBadLimitsAndMTUsHaveALineAndACause(t *testing.T) {
	const badMTU = "mtu must be 256, 512, 1024, 2048 or 4096, not "
	mistakes := []mistake{
		{"mtu: 2048", "mtu: 1500", `:10: ` + badMTU + `"1500"`},
		{"mtu: 2048", "mtu: 4", `:10: ` + badMTU + `"4"`},
		{"mtu: 2048", "mtu: 8192", `:10: ` + badMTU + `"8192"`},
		{"mtu: 2048", "mtu: [2048]", ":10: mtu must be a single value"},
		{"version: 1", "version: 1\nmtu: 0", `:3: ` + badMTU + `"0"`},
		{"ports: 8", "ports: [{mtu: 2k}]", `:21: ` + badMTU + `"2k"`},
		{"data: 60", "data: 513", `:12: max_inline_data must be a number from 0 to 512, not "513"`},
		{"max_sge: 4", "max_sge: [4]", ":13: max_sge must be a single value"},
		{"max_sge: 4", "max_sges: 4", `:13: limits has no key "max_sges"; its keys are max_inline`},
		{"atomics: false", "atomics: 0", `:17: atomics must be true or false, not "0"`},
		{"version: 1", "version: 1\nlimits: 4", ":3: limits must be a mapping with the keys"},
		{"ports: 8", "limits: {max_qp: 1}", `:21: a switch has no key "limits"`},
	}
	for _, bad := range []string{"0", "33", "-1", "1.5", "many"} {
		want := fmt.Sprintf(":13: max_sge must be a number from 1 to 32, not %q", bad)
		mistakes = append(mistakes, mistake{"max_sge: 4", "max_sge: " + bad, want})
	}
	checkMistakes(t, string(must(os.ReadFile(exampleLimits))), mistakes)
}

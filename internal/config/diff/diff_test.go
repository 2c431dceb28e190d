package diff

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/verbena-ib/verbena/internal/config/render"
	"github.com/verbena-ib/verbena/internal/config/topology"
)

const plan = `version: 1
hosts:
  - {name: a, adapters: [{name: x}]}
  - {name: b, adapters: [{name: x}]}
  - {name: c, adapters: [{name: x, guid: 0xc0}]}
switches: [{name: s, ports: 8, guid: 0x50}, {name: t, ports: 8}]
cables: [[a/x, s/1], [b/x, s/2], [c/x, t/1], [s/8, t/8]]`

func inventory(t *testing.T, text string) Inventory {
	t.Helper()
	f, err := topology.Parse("test", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return InventoryOf(f)
}

// edited returns the inventory of the plan, with each old text replaced by the new one that follows it.
func edited(t *testing.T, oldAndNew ...string) Inventory {
	t.Helper()
	return inventory(t, strings.NewReplacer(oldAndNew...).Replace(plan))
}

func wantDifferences(t *testing.T, plan, fabric Inventory, want ...string) {
	t.Helper()
	var got []string
	for _, d := range Compare(plan, fabric) {
		got = append(got, d.String())
	}
	if !slices.Equal(got, want) {
		t.Errorf("the differences are\n%q, want\n%q", got, want)
	}
}

func TestEachKindOfDifference(t *testing.T) {
	for name, test := range map[string]struct{ edits, want []string }{
		"none":               {},
		"a cable turned":     {edits: []string{"[s/8, t/8]", "[t/8, s/8]"}},
		"hosts in any order": {edits: []string{"name: a", "name: b", "name: b", "name: a"}},
		"a renamed host":     {edits: []string{"name: c", "name: d", "c/x", "d/x"}},
		"a missing cable":    {[]string{", [s/8, t/8]", ""}, []string{"missing cable s/8 - t/8"}},
		"an extra cable":     {[]string{"t/8]", "t/8], [t/7, s/7]"}, []string{"extra cable s/7 - t/7"}},
		"a moved host":       {[]string{"s/2", "t/2"}, []string{"moved cable b/x/1: it leads to t/2, not s/2"}},
		"a moved uplink":     {[]string{"s/8", "s/7"}, []string{"moved cable t/8: it leads to s/7, not s/8"}},
		"swapped hosts": {
			[]string{"s/1", "s/2", "s/2", "s/1"},
			[]string{"moved cable a/x/1: it leads to s/2, not s/1", "moved cable b/x/1: it leads to s/1, not s/2"},
		},
		"another host on the port": {
			[]string{"name: b", "name: d", "b/x", "d/x"},
			[]string{
				"missing adapter b/x", "extra adapter d/x", "missing cable b/x/1 - s/2", "extra cable d/x/1 - s/2",
			},
		},
		"a slower adapter": {
			[]string{"guid: 0xc0", "guid: 0xc0, rate: 4xFDR"},
			[]string{"rate of cable c/x/1 - t/1: it is 4xFDR, not 4xEDR"},
		},
		"a degraded link": {
			[]string{"cables:", "faults: [{do: link impair, place: t/8, width: 1x}]\ncables:"},
			[]string{"rate of cable s/8 - t/8: it is 1xEDR, not 4xEDR"},
		},
		"a replaced switch": {
			[]string{"0x50", "0x60"},
			[]string{"replaced switch s: its GUID is 0x0000000000000060, not 0x0000000000000050"},
		},
		"a GUID that the plan lacks": {edits: []string{"name: t,", "name: t, guid: 0x70,"}},
	} {
		t.Run(name, func(t *testing.T) { wantDifferences(t, edited(t), edited(t, test.edits...), test.want...) })
	}
}

func TestGUIDsCountBeforeNames(t *testing.T) {
	before := edited(t, "{name: b, adapters: [{name: x", "{name: b, adapters: [{name: x, guid: 0xb0")
	after := edited(t, "0xc0", "0xb0", "{name: b, adapters: [{name: x", "{name: b, adapters: [{name: x, guid: 0xc0")
	wantDifferences(t, before, after,
		"moved cable c/x/1: it leads to t/1, not s/2", "moved cable b/x/1: it leads to s/2, not t/1")
}

func TestVerbenasGUIDsDoNotReplaceThoseOfADump(t *testing.T) {
	running := edited(t)
	for i := range running.Nodes {
		running.Nodes[i].GUID = topology.BaseGUID + topology.GUIDStep*1000
		running.Nodes[i].PortGUIDs = nil
	}
	wantDifferences(t, edited(t), running)
}

func TestAPortsGUIDStandsForItsAdapters(t *testing.T) {
	whole := edited(t, "guid: 0xc0", "guid: 0xc0, ports: [{guid: 0xc1}]")
	byPort := edited(t, "0xc0", "0xc1", "name: c", "name: d", "c/x", "d/x")
	wantDifferences(t, whole, byPort)
	wantDifferences(t, byPort, whole)
}

func TestWhatIsDownIsNeverExtra(t *testing.T) {
	running := edited(t)
	running.Nodes[1].IsOff = true
	running.Cables[1].IsDown = true
	wantDifferences(t, edited(t), running, "down adapter b/x", "down cable b/x/1 - s/2")
	wantDifferences(t, edited(t, "  - {name: b, adapters: [{name: x}]}\n", "", "[b/x, s/2], ", ""), running)
}

func TestSlurmsFileIsComparedInOutline(t *testing.T) {
	outline := inventory(t, "SwitchName=s Nodes=b,a\nSwitchName=t Nodes=c Switches=s\n")
	wantDifferences(t, outline, edited(t, "t/8]", "t/8], [t/7, s/7]", "guid: 0xc0", "rate: 4xFDR"))
	wantDifferences(t, outline, edited(t, "s/2", "t/2"), "moved cable b: it leads to t, not s")
	wantDifferences(t, edited(t, "name: b", "name: d", "b/x", "d/x"), outline,
		"missing host d", "extra host b", "missing cable d - s", "extra cable b - s")
}

func TestAFabricEqualsEachOfItsFiles(t *testing.T) {
	f, err := topology.FatTree(40, 2)
	if err != nil {
		t.Fatal(err)
	}
	for _, format := range []render.Format{render.YAML, render.IBNetDiscover, render.Slurm} {
		text, err := render.Fabric(f, format)
		if err != nil {
			t.Fatal(err)
		}
		t.Run(string(format), func(t *testing.T) { wantDifferences(t, inventory(t, string(text)), InventoryOf(f)) })
	}
}

func TestAListOfPortsIsMatchedByPortGUID(t *testing.T) {
	fabric := inventory(t, `version: 1
hosts:
  - {name: a, adapters: [{name: x, guid: 0xa0, ports: [{guid: 0xa1}]}]}
  - {name: b, adapters: [{name: x, guid: 0xa1, ports: [{guid: 0xa2}, {guid: 0xf0}]}]}
switches: [{name: s, ports: 8, guid: 0x50}]
cables: [[a/x, s/1], [b/x/1, s/2], [b/x/2, s/3]]`)
	const a = "CA 1 1 0xa1 4x EDR - SW 9 1 0x50 ( 'a x' - 's' )\n"
	const b = "CA 2 1 0xa2 4x EDR - SW 9 2 0x50 ( 'b x' - 's' )\n" +
		"CA 3 2 0xf0 4x EDR - SW 9 3 0x50 ( 'b x' - 's' )\n"
	wantDifferences(t, inventory(t, a+b), fabric)
	wantDifferences(t, inventory(t, b), fabric, "extra adapter a/x", "extra cable a/x/1 - s/1")
}

// switchesOnly returns iblinkinfo's output for a switch with an adapter of one description on some ports.
func switchesOnly(description string, ports ...int) string {
	const line = "9 %d[ ] ==( 4X 25.78125 Gbps Active/ LinkUp)==> %[1]d 1[ ] %q ( )\n"
	text := "Switch: 0x50 s:\n"
	for _, port := range ports {
		text += fmt.Sprintf(line, port, description)
	}
	return text
}

func TestNodesWithoutNamesAreMatchedByTheirCables(t *testing.T) {
	for _, description := range []string{"MT4123 ConnectX6 Mellanox Technologies", "localhost HCA-1"} {
		fabric := inventory(t, switchesOnly(description, 3, 2, 1))
		wantDifferences(t, inventory(t, switchesOnly(description, 1, 2, 3)), fabric)
		first := fabric.Nodes[2].Place
		wantDifferences(t, inventory(t, switchesOnly(description, 2, 3)), fabric,
			"extra adapter "+first, "extra cable "+first+"/1 - s/1")
	}
}

func TestWhatSlurmsFileCannotHoldIsNotCompared(t *testing.T) {
	const odd = `version: 1
hosts:
  - {name: a, adapters: [{name: x}]}
  - {name: b, adapters: [{name: x}]}
  - {name: uncabled, adapters: [{name: x}]}
  - {name: sharp, adapters: [{name: x, description: Mellanox Technologies Aggregation Node}]}
switches: [{name: s, ports: 8}, {name: t, ports: 8}, {name: idle, ports: 8}]
routers: [{name: r}]
cables: [[a/x, s/1], [b/x, t/1], [sharp/x, s/2], [r/1, s/3], [s/8, t/8], [idle/1, t/7]]`
	f, err := topology.Parse("odd", []byte(odd))
	if err != nil {
		t.Fatal(err)
	}
	conf, err := render.Fabric(f, render.Slurm)
	if err != nil {
		t.Fatal(err)
	}
	file := inventory(t, string(conf))
	wantDifferences(t, file, inventory(t, odd))
	wantDifferences(t, inventory(t, odd), file)
	wantDifferences(t, file, inventory(t, strings.Replace(odd, "cables: [", "cables: [[uncabled/x, t/2], ", 1)),
		"extra host uncabled", "extra cable uncabled - t")
}

func TestARouterMatchesWhatIsTakenForAnAdapter(t *testing.T) {
	fabric := inventory(t, `version: 1
hosts: [{name: a, adapters: [{name: x}]}]
switches: [{name: s, ports: 16, guid: 0x50}]
routers: [{name: r, guid: 0x70, ports: [{guid: 0x71}]}]
cables: [[r/1, s/9]]`)
	const line = `0x50 "s" 1 9[ ] ==( 4X 25.78125 Gbps Active/ LinkUp)==> 0x71 2 1[ ] "r" ( )`
	wantDifferences(t, inventory(t, line), fabric, "extra adapter a/x")
	wantDifferences(t, inventory(t, switchesOnly("r", 9)), fabric, "extra adapter a/x")
}

//go:build linux

package test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/ib"
)

// describeFabric returns a sorted line for each node and for each link of f. It leaves out the LID
// of a port that has none in dump, since the subnet manager is free to choose that.
func describeFabric(f, dump *topology.Fabric) []string {
	lidsInDump := map[ib.GUID]ib.LID{}
	for end := range dump.Peers() {
		lidsInDump[end.Addressed().GUID] = end.Addressed().LID
	}
	describeEnd := func(end topology.End) string {
		port := *end.Addressed()
		if lidsInDump[port.GUID] == 0 {
			port.LID = 0
		}
		return fmt.Sprint(end.Node.GUID, end.Port, port.GUID, port.LID, port.LMC)
	}

	rates := f.ActiveRates()
	var lines []string
	for node := range f.Places() {
		lines = append(lines, fmt.Sprintf("%+v %d", node.Identity, len(node.Ports)))
	}
	for _, cable := range f.Cables {
		a := describeEnd(cable[0])
		b := describeEnd(cable[1])
		lines = append(lines, fmt.Sprintf("%s %s %v of %v",
			min(a, b), max(a, b), rates[cable[0]], cable.Rate()))
	}
	slices.Sort(lines)
	return lines
}

// dumpsToCheck maps the path of each dump to its numbers of switches, adapters, routers and links.
// It includes dumps of real fabrics if they are beside the checkout.
func dumpsToCheck() map[string]string {
	const realDumps = "../../shared/data/topologies/"
	counts := map[string]string{"../examples/cluster.topo": "2 4 1 7"}
	table, _ := os.ReadFile(realDumps + "expected.tsv")
	rows := strings.Split(strings.TrimSpace(string(table)), "\n")
	for _, row := range rows[1:] {
		name, numbers, _ := strings.Cut(row, "\t")
		counts[realDumps+name] = singleSpaced(numbers)
	}
	return counts
}

func TestIbnetdiscoverGivesADumpBack(t *testing.T) {
	for path, wantCounts := range dumpsToCheck() {
		t.Run(filepath.Base(path), func(t *testing.T) {
			file := writeSharedFile(t, "dump", readFile(path))
			steps := []step{
				{script: ":"}, // takes the warnings that loading the dump prints
				{script: "verbena check --json " + file},
				{script: "ibnetdiscover"},
				{script: "verbena topology"},
				{script: "verbena topology --format dot | nop"}, // Graphviz checks the syntax
			}
			output, _ := runOnFabric(t, "-f "+file, scriptOf(steps))
			outputs := outputsOf(t, steps, output)
			counted, discovered, printed := outputs[1], outputs[2], outputs[3]

			var n struct{ Switches, HCAs, Routers, Links int }
			if err := json.Unmarshal([]byte(counted), &n); err != nil {
				t.Fatal(err)
			}
			if fmt.Sprint(n.Switches, n.HCAs, n.Routers, n.Links) != wantCounts {
				t.Errorf("counted %+v, want %s", n, wantCounts)
			}
			dump := must(topology.Load(path))
			wantSameFabric(t, discovered, dump)
			wantSameFabric(t, printed, dump)
		})
	}
}

// wantSameFabric checks that text describes the same fabric as dump.
func wantSameFabric(t *testing.T, text string, dump *topology.Fabric) {
	t.Helper()
	got := describeFabric(must(topology.Parse("output", []byte(text))), dump)
	want := describeFabric(dump, dump)
	if slices.Equal(got, want) {
		return
	}
	t.Errorf("got %d nodes and links, want %d", len(got), len(want))
	for _, line := range got {
		if !slices.Contains(want, line) {
			t.Errorf("the dump does not have %q", line)
		}
	}
}

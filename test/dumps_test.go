//go:build linux

package test

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/ib"
)

// writeSharedFile puts a file where the programs can read it.
func writeSharedFile(t *testing.T, name, text string) string {
	t.Helper()
	path := binDir + "/" + name
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

// describeFabric has a line for each node and for each link, with those LIDs that a dump gave.
func describeFabric(f, dump *topology.Fabric) (lines []string) {
	lids := map[ib.GUID]ib.LID{}
	for end := range dump.Peers() {
		lids[end.Addressed().GUID] = end.Addressed().LID
	}
	for n := range f.Places() {
		lines = append(lines, fmt.Sprintf("%+v %d", n.Identity, len(n.Ports)))
	}
	for _, c := range f.Cables {
		end := func(e topology.End) string {
			p := *e.Addressed()
			if lids[p.GUID] == 0 {
				p.LID = 0
			}
			return fmt.Sprint(e.Node.GUID, e.Port, p.GUID, p.LID, p.LMC)
		}
		lines = append(lines, fmt.Sprint(min(end(c[0]), end(c[1])), " ", max(end(c[0]), end(c[1])), c.Rate()))
	}
	slices.Sort(lines)
	return lines
}

// Real dumps are checked too, where they are at hand.
func TestIbnetdiscoverGivesADumpBack(t *testing.T) {
	const shared = "../../shared/data/topologies/"
	counts := map[string]string{"../examples/cluster.topo": "2 4 1 7"}
	table, _ := os.ReadFile(shared + "expected.tsv")
	for _, row := range strings.Split(strings.TrimSpace(string(table)), "\n")[1:] {
		name, rest, _ := strings.Cut(row, "\t")
		counts[shared+name] = strings.ReplaceAll(rest, "\t", " ")
	}
	for path, want := range counts {
		t.Run(path[strings.LastIndex(path, "/")+1:], func(t *testing.T) {
			file, given := writeSharedFile(t, "dump", string(must(os.ReadFile(path)))), must(topology.Load(path))
			output, _ := runOnFabric(t, "-f "+file, "echo @@; verbena check --json "+file+"; echo @@; ibnetdiscover; echo @@; verbena topology; echo @@; verbena topology --format dot | nop")
			parts := strings.Split(output, "@@")[1:]
			var got struct{ Switches, HCAs, Routers, Links int }
			if must(0, json.Unmarshal([]byte(parts[0]), &got)); fmt.Sprint(got) != "{"+want+"}" {
				t.Errorf("counted %+v, want %s", got, want)
			}
			for _, text := range parts[1:3] {
				found := must(topology.Parse("inside", []byte(text)))
				if got, want := describeFabric(found, given), describeFabric(given, given); !slices.Equal(got, want) {
					t.Errorf("of %d facts, %d came back, and these differ: %q", len(want), len(got),
						slices.DeleteFunc(got, func(line string) bool { return slices.Contains(want, line) }))
				}
			}
		})
	}
}

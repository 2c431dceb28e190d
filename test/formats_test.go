//go:build linux

package test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/verbena-ib/verbena/internal/config/topology"
)

// linksOf returns a sorted line for each link of a dump, with all that every tool prints of it.
func linksOf(t *testing.T, dump string) []string {
	t.Helper()
	f, err := topology.Parse("dump", []byte(dump))
	if err != nil {
		t.Fatalf("%v:\n%s", err, dump)
	}
	places := f.Places()
	describe := func(e topology.End) string {
		port := e.Addressed()
		return fmt.Sprintf("%s/%d of %d, %q %v lid %d",
			places[e.Node], e.Port, len(e.Node.Ports), e.Node.Description, port.GUID, port.LID)
	}
	rates := f.ActiveRates()
	var links []string
	for _, c := range f.Cables {
		a := describe(c[0])
		b := describe(c[1])
		links = append(links, fmt.Sprintf("%s to %s: %v of %v", min(a, b), max(a, b), rates[c[0]], c.Rate()))
	}
	slices.Sort(links)
	return links
}

func TestTheDumpsOfAllToolsGiveOneFabric(t *testing.T) {
	skipOnRoCE(t, "the tools need management datagrams")
	fabric := readFile("../internal/config/topology/testdata/small.yaml")
	steps := []step{
		{script: "start_opensm sm login mlx5_0 -D 0x43; await_subnet_up sm; cat sm/opensm-subnet.lst"},
		{script: "stop_opensm $sm; ibnetdiscover"},
		{script: "ibnetdiscover -p"},
		{script: "iblinkinfo"},
		{script: "iblinkinfo -l"},
	}
	file := writeSharedFile(t, "small.yaml", fabric)
	output, _ := runOnFabric(t, "--sm none -f "+file, openSMFunctions+scriptOf(steps))
	want := linksOf(t, fabric)
	for i, dump := range outputsOf(t, steps, output) {
		if got := linksOf(t, dump); !slices.Equal(got, want) {
			t.Errorf("%s gave:\n%s\nwant:\n%s", steps[i].script, strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
	}
}

func TestADumpsDegradedLinksCanBeFoundAndMended(t *testing.T) {
	skipOnRoCE(t, "iblinkinfo needs management datagrams")
	const findDegraded = `iblinkinfo -G 0xa10 | sed -n 's/^ *1 *\([0-9]*\).*Could be/port \1:/p'`
	steps := []step{
		{script: findDegraded, want: "port 2: 4X ) port 5: 53.125 Gbps)"},
		{script: "verbena link impair 'left/[2,5]' --clear"},
		{script: "echo degraded $(iblinkinfo | grep -c 'Could be')", want: "degraded 0"},
		{script: "verbena on node1 -- ibstat", want: "Rate: 200"},
	}
	for _, format := range []string{"iblinkinfo", "lst", "db_csv"} {
		t.Run(format, func(t *testing.T) {
			file := writeSharedFile(t, "dump", readFile("../internal/config/topology/testdata/small."+format))
			output, _ := runOnFabric(t, "-f "+file, scriptOf(steps))
			wantSteps(t, steps, output)
		})
	}
}

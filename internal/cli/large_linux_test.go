package cli

// These tests are of what keeps the commands usable on a large fabric.

import (
	"bytes"
	"context"
	"io"
	"iter"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"github.com/verbena-ib/verbena/internal/service"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
)

// words returns a text with single spaces between its words.
func words(text string) string { return strings.Join(strings.Fields(text), " ") }

func TestProblemsAreOnlyWhatIsWrong(t *testing.T) {
	_, fabric := startFabric(t)
	if output := Must(execute(fabric, "stat --problems --json")); words(output) != `{ "ports": [] }` {
		t.Errorf("a healthy fabric gives %s", output)
	}
	for _, line := range []string{"hca disable node1/hca1", "link impair node2/hca0 --width 1x --delay 1ms"} {
		Must(execute(fabric, line))
	}
	output := words(Must(execute(fabric, "stat --problems")))
	for _, want := range []string{
		"node1/hca1/1 switch1/2 removed",
		"node2/hca0/1 switch1/3 1xEDR, could be 4xEDR; impaired with delay 1ms",
		"switch1/2 node1/hca1/1 down (Polling); LinkDownedCounter 1",
	} {
		if !strings.Contains(output, want) || strings.Contains(output, "node1/hca0") {
			t.Errorf("got %s, want %s and no healthy port", output, want)
		}
	}
}

func TestACrashedHostIsAProblem(t *testing.T) {
	_, fabric := startFabric(t)
	Must(execute(fabric, "host down node2"))
	if output := words(Must(execute(fabric, "stat --problems"))); strings.Count(output, "host down") != 2 {
		t.Errorf("got %s, want both ports of node2 with their host down", output)
	}
	Must(execute(fabric, "host up node2"))
	if output := Must(execute(fabric, "stat --problems node2")); strings.Contains(output, "node2/") {
		t.Errorf("after it has started again: %s", output)
	}
}

func TestClearedCausesStartAfresh(t *testing.T) {
	local, fabric := startFabric(t)
	record := func() { local.Cluster.Net.Do(func() { local.Cluster.Net.Causes.Logf(true, "a mistake") }) }
	record()
	Must(execute(fabric, "why --clear"))
	if output := Must(execute(fabric, "why")); output != "" {
		t.Errorf("why still says %q", output)
	}
	record()
	if output := Must(execute(fabric, "why")); !strings.HasSuffix(output, " a mistake\n") {
		t.Errorf("why says %q", output)
	}
	if misuses := local.Outcome(time.Time{}, 0).Misuses; len(misuses) != 1 || misuses[0].Count != 2 {
		t.Errorf("--strict would find %v", misuses)
	}
}

// busyFabric has one second of traffic.
type busyFabric struct{ service.Service }

func (busyFabric) Events(context.Context, service.EventFilter) (iter.Seq2[service.Event, error], error) {
	traffic := service.Traffic{Seconds: 1, Ports: []service.PortTraffic{
		{Place: "a/1", Sent: 1e6}, {Place: "b/1", Received: 5e8}, {Place: "c/1", Sent: 25e7},
	}}
	return func(yield func(service.Event, error) bool) { yield(service.Event{Traffic: &traffic}, nil) }, nil
}

func TestWatchShowsTheBusiestPorts(t *testing.T) {
	const want = "b/1 0.000 Gb/s 4.000 Gb/s c/1 2.000 Gb/s 0.000 Gb/s the busiest 2 of 3 ports with traffic"
	if output := words(Must(execute(busyFabric{}, "stat --watch --top 2"))); !strings.HasSuffix(output, want) {
		t.Errorf("got %s", output)
	}
}

func TestCompletionsOfferTheFabricsPlaces(t *testing.T) {
	_, fabric := startFabric(t)
	for line, want := range map[string]string{
		"stat ":                       "node1 node2 switch1",
		"link down node1":             "node1 node1/hca0 node1/hca1",
		"link impair node1,node2/":    "node1,node2/hca0 node1,node2/hca1",
		"on ":                         "node1 node2",
		"switch down ":                "switch1",
		"fail reg_mr --on switch1/36": "switch1/36",
		"link impair node1 --width ":  "1x 2x 4x 8x 12x",
		"link impair node1 --speed ":  "SDR DDR QDR FDR10 FDR EDR HDR NDR XDR",
		"topology --format ":          "yaml ibnetdiscover slurm json dot svg",
		"stat node1 ":                 "",
		"run --host ":                 "",
	} {
		var output bytes.Buffer
		root := (&app{fabric: fabric}).rootCommand()
		root.SetOut(&output)
		root.SetErr(io.Discard)
		root.SetArgs(strings.Split(cobra.ShellCompRequestCmd+" "+line, " "))
		err := root.Execute()
		if got, _, _ := strings.Cut(output.String(), ":"); err != nil || words(got) != want {
			t.Errorf("%q completes to %q, %v; want %q", line, got, err, want)
		}
	}
}

// Man pages are made through Markdown, which keeps a list's columns only if it is indented by four.
func TestListsInHelpSurviveInManPages(t *testing.T) {
	shallow := regexp.MustCompile(`(?m)^ {1,3}\S.*`)
	for commands := []*cobra.Command{Command()}; len(commands) > 0; commands = commands[1:] {
		cmd := commands[0]
		commands = append(commands, cmd.Commands()...)
		if line := shallow.FindString(cmd.Long); line != "" {
			t.Errorf("the help of %s has the line %q", cmd.CommandPath(), line)
		}
	}
}

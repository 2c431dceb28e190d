package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spf13/cobra"

	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/config/fault"
	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/core/ipoib"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/service"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
)

// startFabric starts a fabric of two hosts, and returns it with a client of it.
func startFabric(t *testing.T) (*service.Local, service.Service) {
	local := Must(service.Start(t.Context(), service.Config{Description: Must(topology.FatTree(2, 2))}))
	t.Cleanup(func() { local.Close() })
	return local, service.Client{Dial: func() (io.ReadWriteCloser, error) {
		near, far := net.Pipe()
		go service.Serve(local, far)
		return near, nil
	}}
}

// execute runs a command line against a fabric, and returns its standard output.
func execute(fabric service.Service, line string) (string, error) {
	var output bytes.Buffer
	root := (&app{fabric: fabric}).rootCommand()
	root.SetOut(&output)
	root.SetArgs(strings.Fields(line))
	err := root.ExecuteContext(context.Background())
	return output.String(), err
}

// recorder is a fabric that only notes the changes that it is asked for.
type recorder struct {
	service.Service
	asked string
}

func (r *recorder) Apply(f fault.Fault) error {
	r.asked = fmt.Sprint(f.Action, " at ", f.Place)
	switch f.Action {
	case fault.Impair:
		r.asked += fmt.Sprint(": ", f.Impairment.Loss, " ", f.Impairment.Delay)
	case fault.Fail:
		r.asked += fmt.Sprintf(": %s %d %s %v %d", f.What, f.Nth, fault.NameOf(f.Errno), f.Status, f.Number)
	}
	return nil
}

func (r *recorder) AddPartition(p cluster.Partition) error {
	r.asked = fmt.Sprint("add ", p)
	return nil
}

func (r *recorder) RemovePartition(name string, places []string) error {
	r.asked = fmt.Sprintf("remove %s %#v", name, places)
	return nil
}

func (r *recorder) AddInterface(place string, c ipoib.Config) error {
	r.asked = fmt.Sprint("add at ", place, ": ", c.PKey, c.Connected, c.Addresses)
	return nil
}

func (r *recorder) RemoveInterface(place string, key ib.PKey) error {
	r.asked = fmt.Sprint("remove at ", place, ": ", key)
	return nil
}

func TestCommandsAskForTheRightChange(t *testing.T) {
	for _, c := range []struct{ line, want string }{
		{"hca disable a/x", "hca disable at a/x"},
		{"hca enable a", "hca enable at a"},
		{"link down s/1", "link down at s/1"},
		{"link up s/1", "link up at s/1"},
		{"switch down s", "switch down at s"},
		{"switch up s", "switch up at s"},
		{"link impair a --loss 1% --delay 2ms", "link impair at a: 0.01 2ms"},
		{"link impair a --clear", "link impair at a: 0 0s"},
		{"fail ibv_reg_mr --nth 2 --errno efault --on a", "fail at a: reg_mr 2 EFAULT RETRY_EXC_ERR 0"},
		{"fail completion --nth all --status REM_OP_ERR --number 0x12", "fail at : completion 0 ENOMEM REM_OP_ERR 18"},
		{"fail --clear", "fail at : nothing 1 ENOMEM RETRY_EXC_ERR 0"},
		{"partition add p 0x10 --ipoib --full a,b --limited c", "add {p 0x0010 true [a b] [c]}"},
		{"partition remove p", "remove p []string(nil)"},
		{"partition remove p a", `remove p []string{"a"}`},
		{"ipoib add a/x 0x10 --connected --address 10.0.0.1/8", "add at a/x: 0x0010 true [10.0.0.1/8]"},
		{"ipoib remove a/x 16", "remove at a/x: 0x0010"},
	} {
		fabric := new(recorder)
		if _, err := execute(fabric, c.line); err != nil || fabric.asked != c.want {
			t.Errorf("%s asks %q, %v; want %q", c.line, fabric.asked, err, c.want)
		}
	}
}

func TestBadCommandLinesSayWhatIsWrong(t *testing.T) {
	_, fabric := startFabric(t)
	for _, c := range []struct{ line, want string }{
		{"link", "after link comes one of down, up, impair"},
		{"link down node9", "the choices are node1, node2, switch1"},
		{"link impair node1", "give either --clear"},
		{"link impair node1 --clear --loss 1%", "give either --clear"},
		{"link impair node1 --loss 1", "a percentage"},
		{"fail", `there is no call or object ""`},
		{"fail qp --errno EIO", "errno does not go with fail qp"},
		{"partition add p 0", "is not a P_Key"},
		{"ipoib add node1 0x10 --address 10.0.0.1", "with its prefix length"},
		{"ipoib list", "--netns"},
		{"addr switch1", "only adapters' ports have any"},
		{"stat --wach", "see 'verbena stat --help'"},
		{"events --kind links", `no kind of event "links"`},
		{"topology --format png", `there is no format "png"`},
		{"topology -f x --hosts 3", "give either -f, or --hosts"},
		{"run", "run needs a command"},
		{"on node1", "on needs a host and a command"},
	} {
		if _, err := execute(fabric, c.line); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s gives %v, want %q", c.line, err, c.want)
		}
	}
}

func TestReportsInText(t *testing.T) {
	_, fabric := startFabric(t)
	Must(execute(fabric, "hca disable node2/hca0"))
	Must(execute(fabric, "partition add blue 0x10 --full node1"))
	for _, c := range []struct{ line, want string }{
		{"stat node2/hca0", "0 Removed 100 Gb/s (4xEDR) switch1/3"},
		{"addr node2", "127.1.2.2"}, // of the port that is active
		{"addr -6 node1/hca1", "fd56:4200::1:2"},
		{"why", "node2/hca0 was removed"},
		{"partition list", "blue 0x0010 false node1/hca0/1,node1/hca1/1 -"},
		{"topology --format dot", "node1"},
		{"topology --hosts 3", "node3"},
		{"check ../../examples/two-rails.yaml", "routers 0"},
	} {
		output := strings.Join(strings.Fields(Must(execute(fabric, c.line))), " ")
		if !strings.Contains(output, c.want) {
			t.Errorf("%s prints %q, want %q in it", c.line, output, c.want)
		}
	}
}

// fieldsOf returns the names of the fields of an object in JSON. Those of the first element of
// an array of objects follow the array's name and a dot.
func fieldsOf(t *testing.T, text []byte) (names []string) {
	var object map[string]json.RawMessage
	if err := json.Unmarshal(text, &object); err != nil {
		t.Fatal(err)
	}
	for _, name := range slices.Sorted(maps.Keys(object)) {
		if string(object[name]) == "null" {
			t.Errorf("%s is null", name)
		}
		names = append(names, name)
		var elements []json.RawMessage
		if json.Unmarshal(object[name], &elements) != nil || len(elements) == 0 || elements[0][0] != '{' {
			continue
		}
		for _, inner := range fieldsOf(t, elements[0]) {
			names = append(names, name+"."+inner)
		}
	}
	return names
}

// Scripts rely on these fields, so the lists may only grow.
func TestJSONKeepsItsFields(t *testing.T) {
	_, fabric := startFabric(t)
	if got := Must(execute(fabric, "why --json")); !slices.Contains(fieldsOf(t, []byte(got)), "causes") {
		t.Errorf("without any cause, why prints %s", got)
	}
	Must(execute(fabric, "hca disable node2/hca0"))
	for line, want := range map[string]string{
		"stat": `ports.place ports.node_guid ports.port_guid ports.lid ports.sm_lid ports.state ports.physical_state
			ports.rate ports.gbps ports.peer ports.present ports.sent_bytes ports.received_bytes ports.ipv4 ports.ipv6
			ports.impaired`,
		"addr node1": "place address",
		"why":        "causes.time causes.text causes.count waiting",
		"objects":    "holdings",
		"partition list": `partitions.name partitions.pkey partitions.ipoib
			partitions.full partitions.limited`,
		"version":                             "version go platform",
		"check ../../examples/two-rails.yaml": "hosts hcas switches routers links warnings",
	} {
		got := fieldsOf(t, []byte(Must(execute(fabric, line+" --json"))))
		for _, field := range strings.Fields(want) {
			if !slices.Contains(got, field) {
				t.Errorf("%s --json lacks %s", line, field)
			}
		}
	}
}

func TestEventsArePrintedUntilTheFabricEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		local, fabric := startFabric(t)
		text, lines := make(chan string), make(chan string)
		go func() { text <- Must(execute(fabric, "events --kind port,cause node2/hca1")) }()
		go func() { lines <- Must(execute(fabric, "events --kind cause --json")) }()
		synctest.Wait()
		Must(execute(fabric, "hca disable node2/hca1"))
		local.Close()

		now := time.Now().Format(clock)
		want := now + " cause   node2/hca1 was removed\n" +
			now + " port    node2/hca1/1 is Removed\n"
		if got := <-text; got != want {
			t.Errorf("got\n%swant\n%s", got, want)
		}
		if got := fieldsOf(t, []byte(<-lines)); !slices.Equal(got, []string{"cause", "kind", "time"}) {
			t.Errorf("an event has the fields %q", got)
		}
	})
}

func TestObjectsAreShownBelowWhatTheyUse(t *testing.T) {
	var got strings.Builder
	printObjects(&got, objectsReport{[]cluster.ProcessResources{{
		PID: 7, Command: "a\nb", Adapter: "a/x",
		Objects: []cluster.Object{
			{Name: "PD 1"},
			{Name: "CQ 2", Detail: "3 entries"},
			{Name: "QP 0x10", Detail: "RC, RESET", Uses: []string{"PD 1", "CQ 2"}},
		},
	}}})
	const want = `pid 7 "a\nb" on a/x
  PD 1
    QP 0x10: RC, RESET; holds CQ 2
  CQ 2: 3 entries
`
	if got.String() != want {
		t.Errorf("got\n%swant\n%s", &got, want)
	}
}

func TestWatchShowsRatesAndSurvivesAReset(t *testing.T) {
	start := time.Now()
	rates := ratePrinter{before: map[string]service.Port{}, readAt: start}
	for i, c := range []struct {
		sent uint64
		want string
	}{{1e9, "0.000 Gb/s"}, {2e9, "4.000 Gb/s"}, {5, "0.000 Gb/s"}} {
		var got strings.Builder
		now := start.Add(time.Duration(i+1) * 2 * time.Second)
		rates.print(&got, []service.Port{{Place: "a/x/1", Sent: c.sent}}, now)
		if !strings.Contains(got.String(), "Removed  "+c.want) {
			t.Errorf("reading %d prints\n%swant %s", i, &got, c.want)
		}
	}
}

func TestFlagsDescribeTheFabricToStart(t *testing.T) {
	configOf := func(line string) (service.Config, error) {
		cmd := new(cobra.Command)
		flags := addRunFlags(cmd)
		if err := cmd.ParseFlags(strings.Fields(line)); err != nil {
			t.Fatal(err)
		}
		return flags.config()
	}
	config := Must(configOf("--hosts 3 --hcas 1 --sm none --seed 9"))
	if len(config.Description.Adapters()) != 3 || !config.NoManager || config.Seed != 9 {
		t.Errorf("the config is %+v", config)
	}
	partitions := filepath.Join(t.TempDir(), "partitions.conf")
	if err := os.WriteFile(partitions, []byte("p=0x10 : ALL ;\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	for line, want := range map[string]string{
		"--sm opensm":                          "--sm is builtin or none",
		"--sm none --partitions " + partitions: "with --sm none, partitions belong to your subnet manager",
		"-f ../../examples/tenants.yaml --partitions " + partitions: "give them in one place",
	} {
		if _, err := configOf(line); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", line, err, want)
		}
	}
}

func TestExitStatuses(t *testing.T) {
	failure := errors.New("no")
	for _, c := range []struct {
		cmd  *cobra.Command
		err  error
		want int
	}{
		{checkCommand(), failure, 1},
		{runCommand(), failure, 125},
		{runCommand(), fmt.Errorf("wrapped: %w", exitStatus(127)), 127},
	} {
		if got := statusOf(c.cmd, c.err); got != c.want {
			t.Errorf("%s ends with %d after %v, want %d", c.cmd.Name(), got, c.err, c.want)
		}
	}
}

func TestListsInTheEnvironmentGetAnItemOnce(t *testing.T) {
	const variable = "VERBENA_TEST_LIST"
	for before, want := range map[string]string{"": "b", "a": "a:b", "b:c": "b:c", "bb": "bb:b"} {
		t.Setenv(variable, before)
		var e environment
		e.extend(variable, "b")
		if e.err != nil || os.Getenv(variable) != want {
			t.Errorf("%q becomes %q, %v; want %q", before, os.Getenv(variable), e.err, want)
		}
		if got := e.forSessions(); got != variable+"=b" {
			t.Errorf("sessions get %q", got)
		}
	}
}

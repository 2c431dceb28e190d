package cli

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
)

func TestDiffShowsWhatTheCommandsHaveChanged(t *testing.T) {
	_, fabric := startFabric(t)
	before := filepath.Join(t.TempDir(), "before")
	if err := os.WriteFile(before, []byte(Must(execute(fabric, "topology"))), 0o600); err != nil {
		t.Fatal(err)
	}
	if got := Must(execute(fabric, "topology --json --diff "+before)); got != "{\n  \"differences\": []\n}\n" {
		t.Errorf("without a change, it prints %s", got)
	}
	for _, line := range []string{
		"switch add s --ports 4 --rate 4xFDR --guid 0x50", "cable add 0x50 switch1/9", "cable move switch1/2 s",
		"host remove node2", "host add node2 --like node1 --hcas 1 --ports 2 --to switch1/3,s --guid 0x20",
		"host add spare --no-cables", "link down node1/hca0",
	} {
		Must(execute(fabric, line))
	}
	const want = `replaced adapter node2/hca0: its GUID is 0x0000000000000020, not 0x0256420000000030
missing adapter node2/hca1
extra adapter spare/hca0
extra switch s
down cable node1/hca0/1 - switch1/1
moved cable node1/hca1/1: it leads to s/2, not switch1/2
rate of cable node1/hca1/1 - s/2: it is 4xFDR, not 4xEDR
missing cable node2/hca1/1 - switch1/4
extra cable switch1/9 - s/1
extra cable node2/hca0/2 - s/3
`
	got, err := execute(fabric, "topology --diff "+before)
	if got != want || !errors.Is(err, exitStatus(statusDiffers)) {
		t.Errorf("it gives %v, and prints\n%s", err, got)
	}
	const move = `{ "kind": "moved", "part": "cable", "place": "node1/hca1/1", "peer": "s/2", ` +
		`"expected": "switch1/2", "found": "s/2" }`
	got, _ = execute(fabric, "topology --json --diff "+before)
	if !strings.Contains(strings.Join(strings.Fields(got), " "), move) {
		t.Errorf("with --json, it prints\n%s", got)
	}
}

func TestBadChangesSayWhatIsWrong(t *testing.T) {
	_, fabric := startFabric(t)
	for line, want := range map[string]string{
		"cable":                               "one of add, remove, move",
		"host add a --hcas 0":                 "--hcas must be at least 1",
		"host add a --rate fast":              "fast",
		"host add a --guid zz":                "zz",
		"host add a --no-cables --to switch1": "cannot both",
		"switch add s --ports 255":            "from 1 to 254 ports",
		"topology --diff=":                    "needs the name of a file",
		"topology --diff f --format dot":      "[format diff]",
	} {
		if _, err := execute(fabric, line); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", line, err, want)
		}
	}
}

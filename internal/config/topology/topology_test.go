package topology

import (
	"bytes"
	"errors"
	"os"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/verbena-ib/verbena/internal/ib"
)

const example = "../../../examples/two-rails.yaml"

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// checkWhole checks what Fabric promises: that it is complete and consistent.
func checkWhole(t *testing.T, f *Fabric) {
	nodeGUIDs := map[ib.GUID]bool{0: true}
	portGUIDs := map[ib.GUID]bool{0: true}
	places := map[string]bool{}
	for n, place := range f.Places() {
		unique := !nodeGUIDs[n.GUID] && !places[place]
		complete := n.Description != "" && n.Ports[0].Rate.Width != 0
		if !unique || !complete || !validName.MatchString(n.Name) {
			t.Fatalf("%+v is not whole", n)
		}
		nodeGUIDs[n.GUID] = true
		places[place] = true
		ends := n.Ports
		if n.Type == ib.NodeSwitch {
			ends = []Port{n.Port0}
		}
		for _, p := range ends {
			if portGUIDs[p.GUID] {
				t.Fatalf("a port of %s has GUID %v", n.Name, p.GUID)
			}
			portGUIDs[p.GUID] = true
		}
	}
	plugged := map[End]bool{}
	for _, cable := range f.Cables {
		for _, end := range cable {
			if plugged[end] || end.Port < 1 || int(end.Port) > len(end.Node.Ports) {
				t.Fatalf("port %d of %s cannot take a cable", end.Port, end.Node.Name)
			}
			plugged[end] = true
		}
	}
}

// mistake replaces the first occurrence of old in a good file, and has a part of the error for that.
type mistake struct{ old, with, want string }

func checkMistakes(t *testing.T, text string, mistakes []mistake) {
	t.Helper()
	for _, m := range mistakes {
		_, err := Parse("f", []byte(strings.Replace(text, m.old, m.with, 1)))
		if err == nil || !strings.Contains(err.Error(), m.want) {
			t.Errorf("with %q: %v\nwant %s", m.with, err, m.want)
		}
	}
}

func TestExample(t *testing.T) {
	f := must(Load(example))
	checkWhole(t, f)
	want := &Node{
		Name: "mlx5_0",
		Identity: ib.Identity{
			Type: ib.NodeCA, GUID: 0x0002c90300a1b2c0, SystemGUID: 0x0002c90300a1b2c0,
			Description: "compute1 mlx5_0",
			Model:       ib.Model{Vendor: ib.VendorID, Device: ib.DeviceID},
		},
		Ports: []Port{
			{GUID: 0x0002c90300a1b2c1, Rate: ib.DefaultRate()},
			{GUID: 0x0256420000000012, Rate: ib.Rate{Width: 4, Speed: ib.FDR}},
		},
	}
	got := f.Hosts[0].Adapters[0]
	wantCable := Cable{{Node: got, Port: 2}, {Node: f.Switches[1], Port: 1}}
	if !reflect.DeepEqual(got, want) || f.Cables[1] != wantCable {
		t.Errorf("read %+v and %+v", got, f.Cables)
	}
}

func TestHoweverItWasSaved(t *testing.T) {
	text := must(os.ReadFile(example))
	want := must(Load(example))
	utf16 := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder()
	for name, data := range map[string][]byte{
		"CRLF":            bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n")),
		"CR":              bytes.ReplaceAll(text, []byte("\n"), []byte("\r")),
		"byte-order mark": append([]byte("\ufeff"), text...),
		"UTF-16":          must(utf16.Bytes(text)),
		"Windows-1252":    append([]byte("# caf\xe9\n"), text...),
		"from a web page": bytes.ReplaceAll(text, []byte(" "), []byte("\u00a0")),
		"with markers":    []byte("---\n" + string(text) + "---\n"),
	} {
		if got, err := Parse(name, data); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestFaultsHaveALineAndACause(t *testing.T) {
	text := string(must(os.ReadFile(example)))
	checkMistakes(t, text, []mistake{
		{text, "", ":1: the file is empty"},
		{"version: 1\n", "", `:2: a fabric file starts with "version: 1"`},
		{"version: 1", "version: 2", `:2: this Verbena reads version 1 of the format, not "2"`},
		{"rate: 4xEDR", "rate: 3xEDR", `:3: "3xEDR" is not a rate`},
		{"rate: 4xEDR", "hosts: []", `:4: a fabric file has the key "hosts" twice`},
		{
			"    adapters:", "    adaptors:",
			`:6: a host has no key "adaptors"; its keys are name, adapters`,
		},
		{"    adapters:", "\tadapters:", "this is not valid YAML"},
		{"0x0002c90300a1b2c0", "banana", `:8: "banana" is not a GUID`},
		{"0x0002c90300a1b2c0", "0", ":8: a GUID cannot be 0"},
		{
			"rate: 4xFDR", "guid: 2c90300a1b2c1",
			":11: GUID 0x0002c90300a1b2c1 is already used on line 10",
		},
		{"rate: 4xFDR", "{lid: 5, lmc: 1}", ":11: with an LMC of 1, a LID is a multiple of 2"},
		{
			"ports: 8\n  - name: rail2", "lid: 9\n  - lid: 9\n    name: rail2",
			":20: LID 9 is already given on line 19",
		},
		{"name: storage1", "name: compute1", ":12: compute1 is already named on line 5"},
		{"name: mlx5_1", "name: mlx5_0", ":15: storage1/mlx5_0 is already named on line 14"},
		{"name: mlx5_1", "name: ../x", `:15: "../x" cannot be a name`},
		{"name: mlx5_1", "rate: SDR", ":15: an adapter needs a name"},
		{"second card", strings.Repeat("x", 60), ":16: a description is one line"},
		{"ports: 8", "ports: 255", `:19: ports must be a number from 1 to 254, not "255"`},
		{"mlx5_0/1,", "mlx5_0,", ":23: compute1/mlx5_0 has 2 ports; say which"},
		{"rail2/1]", "rail2/9]", `:24: rail2 has no port "9"`},
		{"rail1/2]", "rail1/1]", ":25: rail1/1 already has the cable on line 23"},
		{
			"storage1/mlx5_1,", "storage1/mlx5_2,",
			`:26: "storage1/mlx5_2" names no port; ` +
				`the adapters of that host are storage1/mlx5_0, storage1/mlx5_1`,
		},
		{"[rail1/8, rail2/8]", "[rail1/8]", ":27: a cable is a list of two ports"},
		{
			"[rail1/8, rail2/8]", "[rail1/8, rail2/8]\n---\nversion: 1",
			":28: a fabric file holds one YAML document",
		},
	})
}

func TestChosenGUIDsAvoidGivenOnes(t *testing.T) {
	checkWhole(t, must(Parse("f", []byte(`{version: 1, hosts: [{name: a, adapters: [
		{name: x},
		{name: y, guid: 0x0256420000000010,
		 ports: [{guid: 0x0256420000000010}, {guid: 0x0256420000000011}]}]}]}`))))
}

func TestFatTreeSizes(t *testing.T) {
	for hosts, switches := range map[int]int{
		36: 1, 37: 5, 648: 54, 11664: 1620, 12000: 632 + 19*(34+19),
	} {
		f := must(FatTree(hosts, 1))
		checkWhole(t, f)
		if len(f.Switches) != switches {
			t.Errorf("%d hosts have %d switches, want %d", hosts, len(f.Switches), switches)
		}
	}
	for _, size := range []struct{ hosts, adapters int }{
		{0, 1}, {1, 0}, {1, 65}, {49000, 1}, {1 << 62, 4},
	} {
		if _, err := FatTree(size.hosts, size.adapters); err == nil {
			t.Errorf("made a tree of %v", size)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(must(os.ReadFile(example)))
	f.Add(must(os.ReadFile(exampleDump)))
	f.Add(must(os.ReadFile(exampleLimits)))
	f.Add([]byte("CA 4 1 0x11 4x EDR - SW 9 1 0x50 ( 'a' - 'b' )\nSwitch 2 \"s\"\n[1] \"s\"[2] w=1"))
	f.Add([]byte("version: 1\n" +
		"hosts: [{name: a, adapters: &l [{name: x, ports: 2}]}, {name: b, adapters: *l}]"))
	f.Fuzz(checkWholeOrRefused)
}

func checkWholeOrRefused(t *testing.T, data []byte) {
	fabric, err := Parse("f", data)
	if err == nil {
		checkWhole(t, fabric)
	} else if fault, ok := errors.AsType[*Error](err); !ok || fault.Line < 1 || fault.Cause == "" {
		t.Errorf("%v has no line or no cause", err)
	}
}

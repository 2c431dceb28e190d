package topology

import (
	"bytes"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/verbena-ib/verbena/internal/textfile"
)

const exampleDump = "../../../examples/cluster.topo"

// outline has a line for each cable.
func outline(f *Fabric) string {
	var b strings.Builder
	places := f.Places()
	active := f.ActiveRates()
	for _, c := range f.Cables {
		for _, end := range c {
			fmt.Fprintf(&b, "%s/%d lid %d, ", places[end.Node], end.Port, end.Addressed().LID)
		}
		if active[c[0]] != c.Rate() {
			fmt.Fprint(&b, active[c[0]], " of ")
		}
		fmt.Fprintln(&b, c.Rate())
	}
	return b.String()
}

func TestDumps(t *testing.T) {
	for name, c := range map[string]struct{ text, outline string }{
		"ibnetdiscover": {string(must(os.ReadFile(exampleDump))), `
login/HCA-1/2 lid 12, switch2/5 lid 41, 1xQDR of 4xQDR
core/1 lid 40, gpu1/mlx5_0/1 lid 7, 4xNDR
core/2 lid 40, gpu1/mlx5_1/1 lid 0, 2xNDR
core/13 lid 40, switch2/1 lid 41, 4xFDR10
core/20 lid 40, core/21 lid 40, 4xHDR of 4xNDR
core/30 lid 40, gateway/1 lid 50, 4xEDR
core/149 lid 40, host2/hca0/1 lid 0, 4xNDR
`},
		"ibsim": {`
Switch 8 "leaf"
[1] "a"[2] w=1 s=2
[2] "b b b"[1] e=4
Hca 2 "a"
Hca 1 "b b b"
[1] "leaf"[2]`, `
leaf/1 lid 0, a/hca0/2 lid 0, 1xDDR
leaf/2 lid 0, host2/hca0/1 lid 0, 4xHDR
`},
		"a port list": {`
DR path slid 0; dlid 0; 0,1 -> new Switch {0000000000000050} portnum 0 lid 0-0 ""
CA     4  1 0x0000000000000011 4x XDR - SW     9  1 0x0000000000000050 ( 'n1 HCA-1' - 'it's a leaf' )
CA     5  2 0x0000000000000012 4x FDR10 - SW     9  2 0x0000000000000050 ( 'n1 HCA-1' - 'it's a leaf' )
CA     6  1 0x0000000000000021 1x SDR - SW     9  3 0x0000000000000050 ( 'n1 HCA-1' - 'it's a leaf' )
SW     9  4 0x0000000000000050 4x SDR                                    'it's a leaf'`, `
n1/HCA-1/1 lid 4, switch1/1 lid 9, 4xXDR
n1/HCA-1/2 lid 5, switch1/2 lid 9, 4xFDR10
switch1/3 lid 9, n1-2/HCA-1/1 lid 6, 1xSDR of 4xSDR
`},
	} {
		f := must(Parse(name, []byte(c.text)))
		checkWhole(t, f)
		if outline(f) != strings.TrimPrefix(c.outline, "\n") {
			t.Errorf("%s gave:\n%s", name, outline(f))
		}
	}

	f := must(Load(exampleDump))
	if len(f.Warnings) != 5 {
		t.Errorf("the warnings are %q, want 5", f.Warnings)
	}
	if got := f.Switches[1].Description; got != `rack #2 "old"` {
		t.Errorf("a description with quotes was read as %q", got)
	}
	if got := f.Hosts[0].Adapters[0].Ports[1].GUID; got != 0x2c90300000122 {
		t.Errorf("the first adapter's port 2 has the GUID %v", got)
	}
}

func TestADumpHoweverItWasSaved(t *testing.T) {
	const noise = "\n[root@login ~]# x=1\n[1]+  Done  sleep 1\n[ 12.5] mlx5_core: up\n"
	text := must(os.ReadFile(exampleDump))
	want := must(Load(exampleDump))
	swap := func(old, with string) []byte {
		return bytes.ReplaceAll(text, []byte(old), []byte(with))
	}
	utf16 := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder()
	for name, data := range map[string][]byte{
		"CRLF":             swap("\n", "\r\n"),
		"UTF-16":           must(utf16.Bytes(text)),
		"lost tabs":        swap("\t", " "),
		"indented":         swap("\n", "\n    "),
		"blank lines":      swap("\n", "\n\n"),
		"no blank lines":   swap("\n\n", "\n"),
		"colours":          swap("Switch", "\x1b[01;31mSwitch\x1b[0m"),
		"prompts and jobs": swap("\n\n", noise),
		"fenced":           []byte("```text\n" + string(text) + "```"),
		"pasted twice":     bytes.Repeat(text, 2),
	} {
		got, err := Parse(name, data)
		if err == nil {
			got.Warnings = want.Warnings
		}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestFaultyDumpsHaveALineAndACause(t *testing.T) {
	text := string(must(os.ReadFile(exampleDump)))
	checkMistakes(t, text, []mistake{
		{
			`a10"[2]`, `a10"[3]`,
			`:45: port 1 of "H-0002c90300000111" is cabled to port 3 of "S-0002c90200000a10" here, ` +
				`and to port 2 of "S-0002c90200000a10" on line 17`,
		},
		{
			"[1](2c90300000111) \t\"S", "[1](2c90300000119) \t\"S",
			":45: port 1 of \"H-0002c90300000111\" has the GUID 0x0002c90300000119 here",
		},
		{"Switch\t149", "Switch\t36", `:22: "S-0002c90200000a10" has no port 149`},
		{"Switch\t12", "Switch\t999", ":29: a node of this kind has from 1 to 254 ports"},
		{
			`[20]	"S-0002c90200000a10"[21]`, `[20]	"S-0002c90200000a10"[20]`,
			":19: port 20 of \"S-0002c90200000a10\" is cabled to itself",
		},
		{
			`[5]	"H-0002c90300000120"[2]`, `[5]	"H-0002c9030`,
			":31: a port's line has the form",
		},
		{
			"caguid=0x2c90300000111", "caguid=0x2c90300000110",
			":44: \"H-0002c90300000111\" has been given the GUID 0x0002c90300000110",
		},
		{"devid=0x1003", "devid=banana", ":48: devid is not followed by a hexadecimal number"},
		{`"H-0002c90200000a18"`, `"sharp"`, `:22: "sharp" has no record`},
		{"Non-Chassis Nodes", `include "more"`, `:24: ibsim's "include" lines are not supported`},
		{
			"(2c90200000a18)", "(2c90400000011)",
			":22: GUID 0x0002c90400000011 is already used on line 21",
		},
		{text, `Switch 8 "alone"`, ":1: there is no adapter"},
	})
}

func TestFilesPastTheLimits(t *testing.T) {
	var many bytes.Buffer
	for i := range 4 * MaxLIDs {
		fmt.Fprintf(&many, "Hca 1 \"%d\"\n", i)
	}
	_, err := Parse("f", many.Bytes())
	if err == nil || !strings.HasPrefix(err.Error(), "f:49152: from here on") {
		t.Errorf("too many nodes gave %v", err)
	}
	huge := must(os.CreateTemp(t.TempDir(), "huge"))
	defer huge.Close()
	must(0, huge.Truncate(textfile.MaxSize+1))
	if _, err := Load(huge.Name()); err == nil || !strings.Contains(err.Error(), "at most 64 MiB") {
		t.Errorf("a huge file gave %v", err)
	}
}

func TestAPortListFromAWordProcessor(t *testing.T) {
	want := must(Parse("f", []byte("CA 4 1 0x11 4x EDR - SW 9 1 0x50 ( 'a' - 'b' )")))
	got, err := Parse("f", []byte("CA 4 1 0x11 4x EDR – SW 9 1 0x50 ( ‘a’ – ‘b’ )"))
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("read %+v, %v", got, err)
	}
}

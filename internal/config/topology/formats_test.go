package topology

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

// sample returns a file of testdata. All describe one fabric.
func sample(format string) string { return string(must(os.ReadFile("testdata/small." + format))) }

func dumpFormats() []string { return []string{"iblinkinfo", "iblinkinfo-line", "lst", "db_csv"} }

// cabling is outline in an order that does not depend on the file's.
func cabling(f *Fabric) string {
	var lines []string
	for line := range strings.Lines(outline(f)) {
		parts := strings.Split(line, ", ")
		slices.Sort(parts[:2])
		lines = append(lines, strings.Join(parts, ", "))
	}
	slices.Sort(lines)
	return strings.Join(lines, "")
}

// wantCabling loads a text, and returns its fabric.
func wantCabling(t *testing.T, text, want string) *Fabric {
	t.Helper()
	f, err := Parse("f", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	checkWhole(t, f)
	if got := cabling(f); got != strings.TrimPrefix(want, "\n") {
		t.Errorf("got:\n%swant:\n%s", got, want)
	}
	return f
}

func smallCabling() string { return cabling(must(Load("testdata/small.yaml"))) }

func wantWarnings(t *testing.T, f *Fabric, parts ...string) {
	t.Helper()
	if !slices.EqualFunc(f.Warnings, parts, strings.Contains) {
		t.Errorf("the warnings are %q, want %q", f.Warnings, parts)
	}
}

func replaceAll(text, pattern, with string) string {
	return regexp.MustCompile(pattern).ReplaceAllString(text, with)
}

func TestEachFormatGivesTheSameFabric(t *testing.T) {
	for _, format := range dumpFormats() {
		t.Run(format, func(t *testing.T) {
			f := wantCabling(t, sample(format), smallCabling())
			if f.Hosts[0].Name != "login" || len(f.Faults) != 2 {
				t.Errorf("the first host is %s, and the faults are %v", f.Hosts[0].Name, f.Faults)
			}
			if format != "lst" {
				wantWarnings(t, f)
			}
		})
	}
}

func TestEachFormatHoweverItWasSaved(t *testing.T) {
	const (
		before = "Last login: Mon Jan  4 10:00:00 2027\n[root@login ~]# dump 2>&1\n" +
			"ibwarn: [4120] mad_rpc: _do_madrpc failed; dport (DR path slid 0; dlid 0; 0,1,9)\n"
		after = "0x0002c90300000021\n[1]+  Done  sleep 1\n[root@login ~]# "
	)
	utf16 := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder()
	for _, format := range dumpFormats() {
		text := sample(format)
		want := must(Parse(format, []byte(text)))
		for name, saved := range map[string]string{
			"CRLF":            strings.ReplaceAll(text, "\n", "\r\n"),
			"UTF-16":          must(utf16.String(text)),
			"BOM":             "\ufeff" + text,
			"single blanks":   replaceAll(text, " +", " "),
			"indented":        strings.ReplaceAll(text, "\n", "\n\t"),
			"trailing blanks": strings.ReplaceAll(text, "\n", "  \n\n"),
			"no last newline": strings.TrimSpace(text),
			"prompts":         before + text + after,
		} {
			got, err := Parse(format, []byte(saved))
			if err == nil {
				got.Warnings = want.Warnings
			}
			if !reflect.DeepEqual(got, want) {
				t.Errorf("%s, %s: %v", format, name, err)
			}
		}
	}
}

// Wherever a file is cut, what still loads has no link that the fabric lacks.
func TestEachFormatCutShort(t *testing.T) {
	whole := replaceAll(smallCabling(), `, [^,]*\n`, "\n")
	for _, format := range []string{"lst", "db_csv"} {
		text := sample(format)
		for size := 0; size < len(text); size += 7 {
			f, err := Parse(format, []byte(text[:size]))
			if err != nil {
				continue
			}
			for line := range strings.Lines(replaceAll(cabling(f), `, [^,]*\n`, "\n")) {
				if !strings.Contains(whole, line) {
					t.Fatalf("%d bytes of %s gave %s", size, format, line)
				}
			}
		}
	}
}

func TestAFileInNoFormatIsToldWhy(t *testing.T) {
	texts := []string{string(must(os.ReadFile(exampleDump))), slurmSample}
	for _, format := range dumpFormats() {
		texts = append(texts, sample(format))
	}
	for _, text := range texts {
		pdsh := replaceAll(text, `(?m)^`, "node1: ")
		var packed bytes.Buffer
		packer := gzip.NewWriter(&packed)
		must(packer.Write([]byte(text)))
		must(0, packer.Close())
		checkMistakes(t, text, []mistake{
			{text, pdsh, `with "node1:" before it; remove that from every line`},
			{text, packed.String(), ":1: this is not text; if it is compressed"},
		})
	}
	const ibstat = "CA 'mlx5_0'\n\tCA type: MT4123\n\tPort 1:\n"
	checkMistakes(t, ibstat, []mistake{{"", "", ":1: " + causeNoFormat}})
}

// Wherever a line is wrapped, the file is refused, or nothing is lost.
func TestAWrappedDumpIsNotMisread(t *testing.T) {
	const text = `Switch 8 "S-0000000000000010" # "leaf one" enhanced port 0 lid 6 lmc 0
Ca 1 "H-0000000000000020"
[1](21) "S-0000000000000010"[1] # lid 9 lmc 0 "leaf one" lid 6 4xHDR
# [2](22) "S-0000000000000010"[2] # lid 8 lmc 0 "leaf one" lid 6 4xHDR`
	want := must(Parse("f", []byte(text)))
	for at := range strings.LastIndex(text, "\n") {
		isInComment := strings.Contains(text[strings.LastIndex(text[:at], "\n")+1:at+2], "#")
		if text[at] != ' ' || !isInComment {
			continue
		}
		wrapped := text[:at] + "\n" + text[at+1:]
		got, err := Parse("f", []byte(wrapped))
		if err == nil && !reflect.DeepEqual(got, want) || err != nil && !strings.Contains(err.Error(), "wrapped") {
			t.Errorf("%v:\n%s", err, wrapped)
		}
	}
}

func TestTheRichestDumpInALogIsRead(t *testing.T) {
	f := must(Parse("f", []byte(sample("iblinkinfo")+string(must(os.ReadFile(exampleDump))))))
	if f.Switches[0].Name != "core" {
		t.Errorf("read:\n%s", outline(f))
	}
}

func TestLinkInfoOfOtherVersionsAndOptions(t *testing.T) {
	text := sample("iblinkinfo")
	lines := sample("iblinkinfo-line")
	switchesOnly := replaceAll(text, `(?m)^(CA:| +0x).*\n`, "")
	perl := strings.NewReplacer("Switch:", "Switch", "U1:", "U1 (LT: 18):", "/  LinkUp", " /   LinkUp")
	for name, variant := range map[string]string{
		"--additional":           strings.ReplaceAll(text, "LinkUp)", "LinkUp) (HOQ:16 VL_Stall:7)"),
		"--switches-only":        switchesOnly,
		"--line --switches-only": replaceAll(lines, `(?m)^0x0+1.*\n`, ""),
		"--line, links only":     replaceAll(lines, `(?m)^.*Down.*\n`, ""),
		"iblinkinfo.pl":          perl.Replace(switchesOnly),
		"before HDR":             strings.ReplaceAll(text, "53.125 Gbps", "undefined (4)"),
		"ports of a chassis":     strings.ReplaceAll(text, "[  ]", "[12]"),
		"a lower width":          strings.ReplaceAll(text, `" ( )`, `" (Could be 2X )`),
		"pasted twice":           text + text,
		"with ibqueryerrors":     text + `  Link info: 9 9[  ] ==( 4X 5.0 Gbps Active/ LinkUp)==> 0x99 8 1[  ] "x" ( )`,
	} {
		t.Run(name, func(t *testing.T) { wantWarnings(t, wantCabling(t, variant, smallCabling())) })
	}
}

func TestLinkInfoWithoutLIDs(t *testing.T) {
	want := replaceAll(smallCabling(), `lid \d+`, "lid 0")
	for _, format := range []string{"iblinkinfo", "iblinkinfo-line"} {
		wantCabling(t, replaceAll(sample(format), `\d+( +\d+\[)`, "65535$1"), want)
	}
	twins := ""
	for i := range 2 {
		twins += fmt.Sprintf(`CA: card:
			0x1%d 0 1[] ==( 4X 2.5 Gbps Initialize/ LinkUp)==> 0 1[] "box" ( )
			Switch: 0x2%[1]d box:
			0 1[] ==( 4X 2.5 Gbps Initialize/ LinkUp)==> 0 1[] "card" ( )
			`, i)
	}
	wantRefused(t, twins, `:3: several nodes are described as "box" and have LID 0`)
}

func TestLinkInfoThatLacksNodes(t *testing.T) {
	f := wantCabling(t, `Switch: 0x10 leaf:
		1 1[] ==( 4X 10.0 Gbps (FDR10) Active/ LinkUp)==> 5 1[] "ConnectX Mellanox Technologies" ( )
		1 2[] ==( 4X 10.0 Gbps Active/ LinkUp)==> 6 2[] "ConnectX Mellanox Technologies" `+
		`( Could be FDR10 (Found link at QDR but expected speed is FDR10))
		1 3[] ==( 4X 212.5 Gbps Active/ LinkUp)==> 2 1[] "spine" ( )
		1 4[] ==( 1X 2.5 Gbps Active/ LinkUp)==> 2 2[] "spine" (Could be 4X Could be 106.25 Gbps)
		1 5[] ==( 4X 2.5 Gbps Initialize/ LinkUp)==> "Port not available"
		1 6[] ==( 4X 10.0 Gbps (FDR10) Active/ LinkUp)==> 2 3[] "spine" ( Could be 14.0625 Gbps)`, `
host1/hca0/1 lid 5, leaf/1 lid 1, 4xFDR10
host2/hca0/2 lid 6, leaf/2 lid 1, 4xQDR of 4xFDR10
leaf/3 lid 1, spine/1 lid 2, 4xXDR
leaf/4 lid 1, spine/2 lid 2, 1xSDR of 4xNDR
leaf/6 lid 1, spine/3 lid 2, 4xFDR10
`)
	wantWarnings(t, f, ":6: port 5 is up but its peer did not answer", `:4: "spine" has no lines of its own`,
		"could run at FDR, but gets its FDR10")
}

func TestFaultyLinkInfoHasALineAndACause(t *testing.T) {
	const text = `Switch: 0x10 leaf:
		1 1[] ==( 4X 5.0 Gbps Active/ LinkUp)==> 5 1[] "a" ( )
		1 2[] ==( 1X 5.0 Gbps Active/ LinkUp)==> 6 1[] "b" (Could be 4X )`
	last := text[strings.LastIndex(text, "1 2["):]
	mistakes := []mistake{
		{"Switch: 0x10 leaf:", "", ":2: a port's line comes before any Switch or CA line"},
		{"leaf:", "le", ":1: a node's heading ends with a colon"},
		{"1 2[", "> 1 2[", `:3: this line starts with ">"`},
		{"1 2[", "7 2[", ":3: this port is not of the switch on line 1"},
		{"1 2[", "0x20 7 2[", ":3: this port is not of the node on line 1"},
		{"1 2[", "1 1[", `:3: port 1 of "0x0000000000000010" is cabled to`},
		{"1 2[", "1 300[", "has no port 300"},
		{"( )\n", "( )", ":2: this line has two links"},
	}
	for size := len("1 2["); size < len(last); size++ {
		// The earliest versions have nothing after the description.
		if cut := last[:size]; !strings.HasSuffix(strings.TrimSpace(cut), `"b"`) {
			mistakes = append(mistakes, mistake{last, cut, ":3: a port's line has the form"})
		}
	}
	checkMistakes(t, text, mistakes)
}

// subnetListLine returns a line of a .lst file that links two hosts, and has an ending.
func subnetListLine(ending string) string {
	const half = "{ CA Ports:01 SystemGUID:%[1]s NodeGUID:%[1]s PortGUID:%[1]s VenID:2C9 DevID:%s Rev:0 " +
		"{%s} LID:%[1]s PN:01 } "
	return fmt.Sprintf(half, "10", "101B", "a") + fmt.Sprintf(half, "20", "10170000", "b {x}") + ending + "\n"
}

func TestSubnetListsOfOtherVersions(t *testing.T) {
	for ending, rate := range map[string]string{
		"PHY=4x LOG=ACT":            "4xSDR",
		"PHY=12x LOG=INI SPD=2.5":   "12xSDR",
		"PHY=4x LOG=ACT SPD=FDR10":  "4xFDR10",
		"PHY=2x LOG=ACT SPD=??":     "2xNDR",
		"PHY= LOG=ACT SPD=50":       "2xHDR",
		"PHY=4x LOG=ACT SPD=200":    "4xXDR",
		"PHY=4x LOG=ACT SPD=banana": "4xEDR",
	} {
		f := wantCabling(t, subnetListLine(ending), "a/hca0/1 lid 16, host2/hca0/1 lid 32, "+rate+"\n")
		if far := f.Adapters()[1]; far.Model.Device != 0x1017 || far.Description != "b {x}" {
			t.Errorf("the second node is %+v", far.Identity)
		}
	}
	wantCabling(t, subnetListLine("PHY=4x LOG=DWN SPD=2.5"), "")

	const damaged = ":3: a link's line has the form"
	whole := subnetListLine("PHY=4x LOG=ACT SPD=25")
	for size := 1; size < len(whole)-len("25\n"); size++ {
		wantRefused(t, whole+whole[:size], damaged)
	}
}

func TestADatabaseFromASpreadsheet(t *testing.T) {
	text := sample("db_csv")
	want := must(Parse("f", []byte(text)))
	if want.Switches[0].BasePort0 || !want.Switches[1].BasePort0 || want.Adapters()[0].GUID != 0x110 {
		t.Errorf("the nodes are %+v", want.Places())
	}
	unquoted := strings.ReplaceAll(text, `"`, "")
	for name, saved := range map[string]string{
		"padded rows":     strings.ReplaceAll(unquoted, "\n", ",,,,\n"),
		"a column more":   strings.ReplaceAll(strings.ReplaceAll(text, "\n\n", "\n"), "\n", ",note\n"),
		"semicolons":      strings.NewReplacer(",", ";", "\n", ";;\n").Replace(text),
		"tabs":            strings.ReplaceAll(unquoted, ",", "\t"),
		"all quoted":      replaceAll(unquoted, `[^,\n]+`, `"$0"`),
		"blanks":          strings.ReplaceAll(text, ",", ", "),
		"rounded numbers": strings.ReplaceAll(text, "0x0000000000000000", "1.84467E+19"),
	} {
		got, err := Parse("f", []byte(saved))
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %v", name, err)
		}
	}
	for _, cell := range []string{`"rack 2, "old""`, `"rack 2, ""old"""`} {
		f := must(Parse("f", []byte(strings.Replace(text, `"right"`, cell, 1))))
		if got := f.Switches[1].Description; got != `rack 2, "old"` {
			t.Errorf("%s was read as %q", cell, got)
		}
	}
}

func TestFaultyDatabasesHaveALineAndACause(t *testing.T) {
	text := sample("db_csv")
	_, afterEnd, _ := strings.Cut(text, "END_LINKS")
	_, afterStart, _ := strings.Cut(text, "START_LINKS")
	checkMistakes(t, text, []mistake{
		{"END_LINKS" + afterEnd, "", "cut short: START_LINKS on line 40 has no END_LINKS"},
		{"START_LINKS" + afterStart, "", ":39: the file ends without a table START_LINKS"},
		{"NumPorts", "Ports", ":4: this table has no column NumPorts"},
		{`"right",10,2`, `"right",10,7`, ":8: NodeType is 1, 2 or 3, not 7"},
		{`"right",10`, `"right",1.0E+1`, `:8: NumPorts is a whole number below 256, not "1.0E+1"`},
		{"0x0000000000000120,1\n", "2.88E+02,1\n", ":44: NodeGuid2 is a GUID such as"},
		{"0x0000000000000120,1\n", "0x99,1\n", ":44: the table of nodes does not have 0x0000000000000099"},
		{"0x0000000000000120,1\n", "0x120\n", ":44: this row is cut short: it has no PortNum2"},
		{"0x0000000000000120,1\n", "0x120,2\n", "has no port 2"},
		{"START_PM_INFO", "START_NODES", ":51: there is already a table NODES on line 3"},
	})
}

func TestDegradedLinksAreInferredConservatively(t *testing.T) {
	// Each case is the rates of one switch's links to adapters of one model, and those of the last link.
	for rates, want := range map[string]string{
		"1xEDR":             "1xEDR of 4xEDR",
		"2xEDR":             "2xEDR of 4xEDR",
		"2xHDR":             "2xHDR",
		"2xNDR":             "2xNDR",
		"1xXDR":             "1xXDR",
		"2xHDR 2xEDR":       "2xEDR",
		"2xHDR 1xHDR":       "1xHDR of 2xHDR",
		"12xQDR 8xQDR":      "8xQDR",
		"4xHDR 4xEDR":       "4xEDR",
		"4xSDR 4xSDR":       "4xSDR",
		"4xHDR 4xEDR 4xSDR": "4xSDR of 4xEDR",
	} {
		text := "vendid=0x2c9\ndevid=0x101b\n"
		for i, rate := range strings.Fields(rates) {
			text += fmt.Sprintf("Ca 1 \"h%d\"\n[1] \"s\"[%[1]d] # lid 0 lmc 0 \"s\" lid 0 %s\n", i+1, rate)
		}
		f := must(Parse("f", []byte(text+"devid=0xd2f0\nSwitch 8 \"s\"")))
		if got := outline(f); !strings.HasSuffix(got, ", "+want+"\n") || len(f.Warnings) != len(f.Faults) {
			t.Errorf("%s gave the warnings %q, and:\n%s", rates, f.Warnings, got)
		}
	}
}

func TestActiveRatesFollowTheLastImpairmentWithoutADelay(t *testing.T) {
	text := sample("yaml") + `
  - {do: link impair, place: node1}
  - {do: link impair, place: node2/mlx5_0/1, speed: DDR}
  - {do: link impair, place: login/mlx5_0, width: 2x, speed: XDR}
  - {do: link impair, place: right, width: 1x, after: 1s}`
	wantCabling(t, text, `
left/1 lid 1, login/mlx5_0/1 lid 11, 2xHDR of 4xHDR
left/2 lid 1, node1/mlx5_0/1 lid 13, 4xHDR
left/4 lid 1, right/4 lid 2, 4xHDR
left/5 lid 1, right/5 lid 2, 4xFDR of 4xHDR
login/mlx5_0/2 lid 12, right/1 lid 2, 2xHDR of 4xHDR
node2/mlx5_0/1 lid 14, right/10 lid 2, 4xDDR of 4xEDR
`)
}

func FuzzLinkInfo(f *testing.F) {
	f.Add([]byte(sample("iblinkinfo")))
	f.Add([]byte(sample("iblinkinfo-line")))
	f.Add([]byte("Switch 0x1 s:\n0 1[] ==( 1X 2.5 Gbps Active/ LinkUp)==> 0 1[] \"a\" (Could be 4X )"))
	f.Fuzz(checkWholeOrRefused)
}

func FuzzSubnetList(f *testing.F) {
	f.Add([]byte(sample("lst")))
	f.Add([]byte(subnetListLine("PHY=1x LOG=ACT SPD=??")))
	f.Fuzz(checkWholeOrRefused)
}

func FuzzDatabase(f *testing.F) {
	f.Add([]byte(sample("db_csv")))
	f.Fuzz(checkWholeOrRefused)
}

func TestACacheOfIBNetDiscoverIsNamed(t *testing.T) {
	_, err := Parse("f", []byte("\x2b\x83\xe7\x8f\x01\x00\x00\x00"))
	if err == nil || !strings.Contains(err.Error(), "--load-cache") {
		t.Errorf("the error is %v", err)
	}
}

func TestADoubtfulAdapterHasAWarning(t *testing.T) {
	const line = `0x10 %q 7 %d[ ] ==( 4X 53.125 Gbps Active/ LinkUp)==> 0x20 5 %d[ ] %q ( )`
	for text, want := range map[string]int{
		fmt.Sprintf(line, "leaf3", 8, 3, "spine2"):      2,
		fmt.Sprintf(line, "leaf3", 1, 2, "spine2"):      2,
		fmt.Sprintf(line, "a mlx5_0", 1, 3, "leaf1"):    1,
		fmt.Sprintf(line, "a mlx5_0", 1, 2, "b mlx5_0"): 0,
		fmt.Sprintf(line, "a", 1, 20, "leaf1"):          0,
	} {
		warnings := strings.Join(must(Parse("f", []byte(text))).Warnings, "\n")
		if got := strings.Count(warnings, "may be a switch"); got != want {
			t.Errorf("%s has %d such warnings, want %d:\n%s", text, got, want, warnings)
		}
	}
}

package partition

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/textfile"
)

// keys returns an adapter port's P_Keys, separated by commas.
func keys(p Policy, guid ib.GUID) string {
	var all []string
	for _, key := range p.Keys(Port{GUID: guid, Type: ib.NodeCA}) {
		all = append(all, key.String())
	}
	return strings.Join(all, ",")
}

// parseCase is a file, and the keys that it gives the port with GUID 7 or the start of its error.
type parseCase struct{ file, want string }

func cases() []parseCase {
	return []parseCase{
		{"", "0xffff"},
		{"a=0x10 : 7=full, 8 ;", "0x7fff,0x8010"},
		{"\ufeffDefault=0x7fff,IPoIB:all=FULL;\r\na=16:0000:0000:0000:0007;\r\n", "0xffff,0x0010"},
		{
			"a=0x10,\n defmember=both:\n 0x7 # ours\n;b=0x100:ALL_CAS;c=0x30:ALL_SW",
			"0x7fff,0x0100,0x8010",
		},
		{"a=0x10,indx0:7=full; a:7=lim;", "0x7fff,0x0010"},
		{"a=1:; b:7; 0x8020,indx0:ALL;", "0x0020,0x0002,0x7fff"},
		{"a=0x10,ipoib,mtu=5:\nmgid=ff12:401b::16,sl=1\n7;", "0x7fff,0x0010"},
		{
			"a=0x10:7=ful;\nb=0x20:ALL=fulll;",
			`f:2: a membership is full, limited or both, not "fulll"`,
		},
		{"a=0x10,ipoibb:ALL;", `f:1: there is no flag "ipoibb"`},
		{"a=0x10:ALL\nb=0x20:ALL;", "f:2: a new definition starts here"},
		{"\na=0x10,ALL;", "f:2: a definition has the form"},
		{"a=0x10:node1;", `f:1: "node1" is no member`},
		{"a=red:ALL;", "f:1: a P_Key must be a number"},
		{"a=0x10,ipoib,mtu=2048:ALL;", "f:1: mtu must be a number from 1 to 0x5"},
		{
			"a=0x10:mgid=ff12:401b:8020::1;",
			"f:1: the GID ff12:401b:8020::1 has the key of another partition",
		},
	}
}

func TestParse(t *testing.T) {
	for _, c := range cases() {
		policy, _, err := Parse("f", []byte(c.file))
		got := keys(policy, 7)
		if err == nil && got != c.want || err != nil && !strings.HasPrefix(err.Error(), c.want) {
			t.Errorf("%q gave %s, %v; want %s", c.file, got, err, c.want)
		}
	}
}

// What opensm makes of some files is checked too, where that is at hand.
func TestLikeOpenSM(t *testing.T) {
	const dir = "../../../../shared/data/partitions/"
	table, err := os.ReadFile(dir + "expected.tsv")
	if err != nil {
		t.Skip(err)
	}
	// opensm drops some of these files and guesses at others.
	instead := map[string]string{
		"crlf.conf":         "0xffff,0x8010",
		"lower.conf":        "0x7fff,0x8010",
		"semi-alone.conf":   "0x7fff,0x8010,0x8020",
		"split-header.conf": "0x7fff,0x8010",
		"late-error.conf":   "refused",
		"typo.conf":         "refused",
		"vcas.conf":         "refused",
	}
	for _, row := range strings.Split(strings.TrimSpace(string(table)), "\n")[1:] {
		columns := strings.Split(row, "\t")
		file, want := columns[0], columns[2]
		policy, _, err := Load(dir + file)
		got := keys(policy, 7)
		if err != nil {
			got = "refused"
		}
		if instead[file] != "" {
			want = instead[file]
		}
		if got != want {
			t.Errorf("%s gave %s, %v; want %s", file, got, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, c := range cases() {
		f.Add([]byte(c.file))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		policy, _, err := Parse("f", data)
		fault, ok := errors.AsType[*textfile.Error](err)
		if err != nil && (!ok || fault.Line < 1 || policy != nil) {
			t.Errorf("%v has no line, or came with a policy", err)
		}
		got := keys(policy, 7)
		hasInvalid := strings.Contains(got, "0x0000") || strings.Contains(got, "0x8000")
		if !strings.Contains(got, "fff") || hasInvalid {
			t.Errorf("a port has the keys %s", got)
		}
	})
}

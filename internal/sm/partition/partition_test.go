package partition

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/textfile"
)

func keys(p Policy, guid ib.GUID) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(p.Keys(Port{GUID: guid, Type: ib.NodeCA})), "[]"), " ", ",")
}

func cases() [][2]string {
	return [][2]string{
		{"", "0xffff"},
		{"a=0x10 : 7=full, 8 ;", "0x7fff,0x8010"},
		{"\ufeffDefault=0x7fff,IPoIB:all=FULL;\r\na=16:0000:0000:0000:0007;\r\n", "0xffff,0x0010"},
		{"a=0x10,\n defmember=both:\n 0x7 # ours\n;b=0x100:ALL_CAS;c=0x30:ALL_SW", "0x7fff,0x0100,0x8010"},
		{"a=0x10,indx0:7=full; a:7=lim;", "0x7fff,0x0010"},
		{"a=1:; b:7; 0x8020,indx0:ALL;", "0x0020,0x0002,0x7fff"},
		{"a=0x10,ipoib,mtu=5:\nmgid=ff12:401b::16,sl=1\n7;", "0x7fff,0x0010"},
		{"a=0x10:7=ful;\nb=0x20:ALL=fulll;", `f:2: a membership is full, limited or both, not "fulll"`},
		{"a=0x10,ipoibb:ALL;", `f:1: there is no flag "ipoibb"`},
		{"a=0x10:ALL\nb=0x20:ALL;", "f:2: a new definition starts here"},
		{"\na=0x10,ALL;", "f:2: a definition has the form"},
		{"a=0x10:node1;", `f:1: "node1" is no member`},
		{"a=red:ALL;", "f:1: a P_Key must be a number"},
		{"a=0x10,ipoib,mtu=2048:ALL;", "f:1: mtu must be a number from 1 to 0x5"},
		{"a=0x10:mgid=ff12:401b:8020::1;", "f:1: the GID ff12:401b:8020::1 has the key of another partition"},
	}
}

func TestParse(t *testing.T) {
	for _, c := range cases() {
		policy, _, err := Parse("f", []byte(c[0]))
		if got := keys(policy, 7); err == nil && got != c[1] || err != nil && !strings.HasPrefix(err.Error(), c[1]) {
			t.Errorf("%q gave %s, %v; want %s", c[0], got, err, c[1])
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
		"crlf.conf": "0xffff,0x8010", "lower.conf": "0x7fff,0x8010", "semi-alone.conf": "0x7fff,0x8010,0x8020", "split-header.conf": "0x7fff,0x8010",
		"late-error.conf": "refused", "typo.conf": "refused", "vcas.conf": "refused",
	}
	for _, row := range strings.Split(strings.TrimSpace(string(table)), "\n")[1:] {
		f := strings.Split(row, "\t")
		policy, _, err := Load(dir + f[0])
		got, want := keys(policy, 7), f[2]
		if err != nil {
			got = "refused"
		}
		if instead[f[0]] != "" {
			want = instead[f[0]]
		}
		if got != want {
			t.Errorf("%s gave %s, %v; want %s", f[0], got, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, c := range cases() {
		f.Add([]byte(c[0]))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		policy, _, err := Parse("f", data)
		if fault, ok := errors.AsType[*textfile.Error](err); err != nil && (!ok || fault.Line < 1 || policy != nil) {
			t.Errorf("%v has no line, or came with a policy", err)
		}
		if got := keys(policy, 7); !strings.Contains(got, "fff") || strings.Contains(got, "0x0000") || strings.Contains(got, "0x8000") {
			t.Errorf("a port has the keys %s", got)
		}
	})
}

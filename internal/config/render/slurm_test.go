package render

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/verbena-ib/verbena/internal/config/topology"
)

// fabricOf returns a fabric with links such as "a-S". Switches have capitals, and hosts do not.
func fabricOf(links string) *topology.Fabric {
	var text strings.Builder
	used := map[string]int{}
	for link := range strings.FieldsSeq(links) {
		from, to, _ := strings.Cut(link, "-")
		for _, name := range []string{to, from} {
			used[name]++
			if strings.ToUpper(name) == name {
				fmt.Fprintf(&text, "Switch 8 %q\n", name)
			} else {
				fmt.Fprintf(&text, "Hca 2 %q\n", strings.ReplaceAll(name, "_", " "))
			}
		}
		fmt.Fprintf(&text, "[%d] %q[%d]\n", used[from], to, used[to])
	}
	return must(topology.Parse("f", []byte(text.String())))
}

func TestSlurmGetsATree(t *testing.T) {
	for name, c := range map[string]struct{ links, want string }{
		"two spines": {
			"n10-L1 n9-L1 n1-L2 L1-S1 L1-S1 L2-S1 L1-S2 L2-S2",
			"L1 Nodes=n[9-10]; L2 Nodes=n1; S1 Switches=L[1-2]; S2 Switches=L[1-2]; ",
		},
		"a leaf without hosts": {"a-L1 b-L2 L1-S L2-S L3-S", "L1 Nodes=a; L2 Nodes=b; S Switches=L[1-2]; "},
		"two rails":            {"a-A a-B b-A b-B", "A Nodes=a,b; B Nodes=a,b; "},
		"a ring": {
			"a-A b-B root1-C A-B B-C C-A",
			"A Nodes=a; B Nodes=b; C Nodes=root1; root2 Switches=A,B,C; ",
		},
		"a host on the spine": {"a-A b-B c-S A-S B-S", "A Nodes=a; B Nodes=b; S Nodes=c; root1 Switches=A,B,S; "},
		"SHARP":               {"a-A b-B Aggregation_Node-S A-S B-S", "A Nodes=a; B Nodes=b; S Switches=A,B; "},
	} {
		text := must(Fabric(fabricOf(c.links), Slurm))
		got := regexp.MustCompile("#.*\n|SwitchName=").ReplaceAllString(string(text), "")
		if strings.ReplaceAll(got, "\n", "; ") != c.want {
			t.Errorf("%s gave:\n%s", name, text)
		}
	}
	if _, err := Fabric(fabricOf("a-b"), Slurm); err == nil {
		t.Error("a fabric without switches was printed")
	}
}

func TestAFatTreeForSlurmLoadsAgain(t *testing.T) {
	tree := must(topology.FatTree(1000, 1))
	text := must(Fabric(tree, Slurm))
	again := must(topology.Parse("f", text))
	if len(again.Hosts) != 1000 || string(must(Fabric(again, Slurm))) != string(text) {
		t.Errorf("this changes when it is loaded and printed:\n%s", text)
	}
}

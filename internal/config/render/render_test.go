package render

import (
	"bytes"
	"encoding/xml"
	"errors"
	"io"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/verbena-ib/verbena/internal/config/fault"
	"github.com/verbena-ib/verbena/internal/config/topology"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// texts returns all the text in an SVG, which must be well formed.
func texts(t *testing.T, svg []byte) (all string) {
	decoder := xml.NewDecoder(bytes.NewReader(svg))
	for {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return all
		}
		if err != nil {
			t.Fatal(err)
		}
		if text, ok := token.(xml.CharData); ok {
			all += string(text)
		}
	}
}

// FuzzRoundTrip checks that whatever loads can be written in each format, and loads again the
// same.
func FuzzRoundTrip(f *testing.F) {
	f.Add(must(os.ReadFile("../../../examples/cluster.topo")))
	f.Add(must(os.ReadFile("../../../examples/two-rails.yaml")))
	f.Add(must(os.ReadFile("../../../examples/tenants.yaml")))
	f.Add(must(os.ReadFile("../../../examples/small-card.yaml")))
	f.Add([]byte("{version: 1, mtu: 512, limits: {max_srq: 0}, " +
		"hosts: [{name: a, adapters: [{name: x, ports: [{mtu: 4096}, {}, {mtu: 256}]}]}], " +
		"switches: [{name: s, ports: [{mtu: 4096}, {}]}], routers: [{name: r}]}"))
	f.Add([]byte("Hca 1 \"null\"\n[1] \"0x10\"[1]\nHca 1 \"0x10\" # \" <b>: \x1b]0;\u202e\""))
	f.Fuzz(func(t *testing.T, data []byte) {
		fabric, err := topology.Parse("f", data)
		if err != nil {
			return
		}
		fabric.Warnings = nil
		fabric.Unstated = topology.Unstated{}
		text := must(Fabric(fabric, YAML))
		again, err := topology.Parse("YAML", text)
		if err != nil || !reflect.DeepEqual(again, fabric) {
			t.Errorf("%v:\n%s", err, text)
		}
		text = must(Fabric(fabric, IBNetDiscover))
		again, err = topology.Parse("dump", text)
		if err != nil {
			t.Fatalf("%v:\n%s", err, text)
		}
		if len(again.Cables) != len(fabric.Cables) || len(again.Places()) != len(fabric.Places()) {
			t.Errorf("the dump has other cables or nodes:\n%s", text)
		}
		if text, err := Fabric(fabric, Slurm); err == nil {
			if _, err := topology.Parse("topology.conf", text); err != nil {
				t.Errorf("%v:\n%s", err, text)
			}
		}
		picture := texts(t, must(Fabric(fabric, SVG)))
		for n := range fabric.Places() {
			if !strings.Contains(picture, n.Description) {
				t.Errorf("%q is not text in the picture", n.Description)
			}
		}
	})
}

func TestDescriptionsStayTextInDOT(t *testing.T) {
	dot := must(Fabric(must(topology.Parse("f", []byte(`Ca 1 "a" # "x"] \N &lt;"`))), DOT))
	if want := `label="host1/hca0\nx\"] \\N &amp;lt;"`; !strings.Contains(string(dot), want) {
		t.Errorf("%s lacks %s", dot, want)
	}
}

func TestAPictureMarksDownAndDegradedLinks(t *testing.T) {
	f := must(topology.FatTree(40, 1))
	for _, settings := range []fault.Settings{
		{"do": "link down", "place": "node[1-2]"},
		{"do": "host down", "place": "node4"},
		{"do": "link down", "place": "node3", "after": "1s"},
		{"do": "link impair", "place": f.Switches[0].Name + "/36", "width": "1x"},
	} {
		f.Faults = append(f.Faults, must(fault.Parse(settings)))
	}
	svg := must(Fabric(f, SVG))
	for _, want := range []string{"✕ node2/hca0", "✕ down: 3", "▼ degraded: 1", "1xEDR (could be 4xEDR)"} {
		if !strings.Contains(texts(t, svg), want) {
			t.Errorf("the picture lacks %q", want)
		}
	}
	if lines := bytes.Count(svg, []byte(`<path class="degraded"`)); lines != 2 {
		t.Errorf("%d lines are degraded, want the cable's and the legend's", lines)
	}
}

func TestALargePictureFitsAPage(t *testing.T) {
	var size struct {
		Width  int `xml:"width,attr"`
		Height int `xml:"height,attr"`
	}
	must(0, xml.Unmarshal(must(Fabric(must(topology.FatTree(648, 1)), SVG)), &size))
	if size.Width > 1400 || size.Height > 2000 {
		t.Errorf("the picture is %+v", size)
	}
}

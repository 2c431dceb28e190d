package topology

import (
	"strings"
	"testing"

	"github.com/verbena-ib/verbena/internal/ib"
)

// wantRefused checks that the text of a file, after its version, gives an error with some words.
func wantRefused(t *testing.T, text, words string) {
	t.Helper()
	if _, err := Parse("f", []byte("version: 1\n"+text)); err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("%s\ngives %v, want %q", text, err, words)
	}
}

func TestNodesInheritTheLinkLayerOfTheFile(t *testing.T) {
	f := must(Parse("f", []byte(`
version: 1
link_layer: ethernet
hosts: [{name: a, adapters: [{name: x}, {name: y, link_layer: InfiniBand}]}]
switches: [{name: s}]`)))
	got := [...]ib.LinkLayer{f.Adapters()[0].LinkLayer, f.Adapters()[1].LinkLayer, f.Switches[0].LinkLayer}
	if got != [...]ib.LinkLayer{ib.Ethernet, ib.InfiniBand, ib.Ethernet} {
		t.Errorf("the link layers are %v", got)
	}
}

func TestWhatEthernetLacksIsRefused(t *testing.T) {
	const host = "hosts: [{name: a, adapters: [{name: x, link_layer: ethernet}]}]\n"
	for text, words := range map[string]string{
		host + "link_layer: roce":                                    "infiniband or ethernet",
		host + "switches: [{name: s}]\ncables: [[a/x, s/1]]":         "cannot join Ethernet to InfiniBand",
		host + "routers: [{name: r, link_layer: ethernet}]":          "a router is InfiniBand's",
		host + "switches: [{name: s, link_layer: ethernet, lid: 3}]": "has no lid",
		host + "ipoib: [{port: a/x}]":                                "an Ethernet port has no IPoIB",
	} {
		wantRefused(t, text, words)
	}
}

func TestUseEthernetDropsLIDs(t *testing.T) {
	const text = "version: 1\nhosts: [{name: a, adapters: [{name: x, ports: [{lid: 4, lmc: 1}]}]}]\n"
	f := must(Parse("f", []byte(text+"switches: [{name: s, lid: 9}]")))
	if err := f.UseEthernet(); err != nil {
		t.Fatal(err)
	}
	port, s := f.Adapters()[0].Ports[0], f.Switches[0]
	if f.HasLayer(ib.InfiniBand) || port.LID != 0 || port.LMC != 0 || s.LinkLayer != ib.Ethernet || s.Port0.LID != 0 {
		t.Errorf("the port is %+v, and the switch %+v", port, s)
	}
	for _, more := range []string{"routers: [{name: r}]", "partitions: [{pkey: 5}]", "ipoib: [{port: a/x}]"} {
		if must(Parse("f", []byte(text+more))).UseEthernet() == nil {
			t.Errorf("a fabric with %s is turned into one of RoCE", more)
		}
	}
}

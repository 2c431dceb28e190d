package render

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/ib"
)

// writeDOT writes an undirected graph, with an edge for each cable.
func writeDOT(b *bytes.Buffer, f *topology.Fabric) {
	// In a label, a backslash starts an escape and an ampersand an entity.
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "&", "&amp;").Replace
	places := f.Places()
	shapes := map[ib.NodeType]string{
		ib.NodeCA:     "ellipse",
		ib.NodeSwitch: "box",
		ib.NodeRouter: "diamond",
	}
	fmt.Fprint(b, "graph fabric {\n\trankdir=LR\n")
	for _, n := range slices.Concat(f.Switches, f.Adapters(), f.Routers) {
		label := places[n]
		if n.Description != strings.Replace(label, "/", " ", 1) { // not the default description
			label += `\n` + escape(n.Description)
		}
		fmt.Fprintf(b, "\t%q [shape=%s, label=\"%s\", tooltip=\"%v\"]\n",
			places[n], shapes[n.Type], label, n.GUID)
	}
	rates := f.ActiveRates()
	for _, c := range f.Cables {
		fmt.Fprintf(b, "\t%q -- %q [taillabel=%d, headlabel=%d, label=\"%v\"]\n",
			places[c[0].Node], places[c[1].Node], c[0].Port, c[1].Port, rates[c[0]])
	}
	fmt.Fprint(b, "}\n")
}

package render

// The picture has a column for each level of switches, with the top level on the
// left. Beside each switch stand the ports that are cabled to it, as a block of
// names with no lines, which keeps large fabrics readable.

import (
	"bytes"
	"cmp"
	"fmt"
	"html"
	"slices"
	"unicode/utf8"

	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/ib"
)

// Sizes, in pixels.
const (
	letterWidth = 7 // the width of one, at the font's size
	lineHeight  = 18
	margin      = 16
	columnGap   = 220
	blockWidth  = 900
)

// label is a box with a name, and more to be seen on hovering.
type label struct{ text, title string }

// box is a switch, or the block of ports that have none.
type box struct {
	label
	level     int // cables from the nearest switch that has adapters
	ends      []label
	neighbors []*box
	x, y      int
}

type picture struct {
	boxes                          []*box
	cables                         map[[2]*box]int // how many cables
	pairs                          [][2]*box
	boxWidth, endWidth, endsPerRow int // the last is how many ends stand side by side
	levels, height                 int
}

func newPicture(f *topology.Fabric) *picture {
	p := &picture{cables: map[[2]*box]int{}}
	places, peers, of := f.Places(), f.Peers(), map[*topology.Node]*box{}
	for _, n := range f.Switches {
		of[n] = &box{label: label{n.Name, fmt.Sprintf("%s\n%v, LID %d", n.Description, n.GUID, n.Port0.LID)}, level: -1}
		p.boxes = append(p.boxes, of[n])
	}
	loose := &box{label: label{"no switch", "ports that are not cabled to a switch"}}
	for _, n := range slices.Concat(f.Adapters(), f.Routers) {
		for i, port := range n.Ports {
			end := topology.End{Node: n, Port: ib.PortNum(i + 1)}
			l := label{places[n], fmt.Sprintf("%s\n%v, LID %d", n.Description, port.GUID, port.LID)}
			if len(n.Ports) > 1 {
				l.text += fmt.Sprint("/", end.Port)
			}
			far, cabled := peers[end]
			if cabled {
				l.title += fmt.Sprintf("\n%v to %s/%d", topology.Cable{end, far}.Rate(), places[far.Node], far.Port)
			}
			at := cmp.Or(of[far.Node], loose)
			if cabled && at == loose {
				l.text += " ↔ " + places[far.Node]
			}
			at.ends, at.level = append(at.ends, l), 0
		}
	}
	if loose.ends != nil {
		p.boxes = append(p.boxes, loose)
	}
	for _, c := range f.Cables {
		if a, b := of[c[0].Node], of[c[1].Node]; a != nil && b != nil {
			p.join(a, b)
		}
	}
	return p
}

func (p *picture) join(a, b *box) {
	pair := [2]*box{a, b}
	if reverse := [2]*box{b, a}; p.cables[reverse] != 0 {
		pair = reverse
	}
	if p.cables[pair]++; p.cables[pair] == 1 {
		p.pairs, a.neighbors, b.neighbors = append(p.pairs, pair), append(a.neighbors, b), append(b.neighbors, a)
	}
}

func width(l label) int { return letterWidth*utf8.RuneCountInString(l.text) + 10 }

func (p *picture) arrange() {
	queue := slices.DeleteFunc(slices.Clone(p.boxes), func(b *box) bool { return b.level != 0 })
	for ; len(queue) > 0; queue = queue[1:] {
		for _, next := range queue[0].neighbors {
			if next.level < 0 {
				next.level, queue = queue[0].level+1, append(queue, next)
			}
		}
	}
	columns := map[int][]*box{}
	for _, b := range p.boxes {
		b.level = max(0, b.level)
		columns[b.level], p.levels, p.boxWidth = append(columns[b.level], b), max(p.levels, b.level+1), max(p.boxWidth, width(b.label))
		for _, l := range b.ends {
			p.endWidth, p.endsPerRow = max(p.endWidth, width(l)), max(p.endsPerRow, len(b.ends))
		}
	}
	p.endsPerRow = max(1, min(p.endsPerRow, blockWidth/max(1, p.endWidth)))
	for _, b := range columns[0] {
		b.y = margin + p.height
		p.height += max(1, (len(b.ends)+p.endsPerRow-1)/p.endsPerRow)*lineHeight + lineHeight/2
	}
	for _, column := range columns {
		p.height = max(p.height, len(column)*(lineHeight+4))
	}
	for level, column := range columns {
		for i, b := range column {
			if b.x = margin + (p.levels-1-level)*(p.boxWidth+columnGap); level > 0 {
				b.y = margin + (2*i+1)*p.height/(2*len(column)) - lineHeight/2
			}
		}
	}
}

func writeLabel(b *bytes.Buffer, l label, class string, x, y, width int) {
	fmt.Fprintf(b, `<g><title>%s</title><rect class="%s" x="%d" y="%d" width="%d" height="%d" rx="3"/><text x="%d" y="%d">%s</text></g>`+"\n",
		html.EscapeString(l.title), class, x, y, width, lineHeight-2, x+4, y+lineHeight-6, html.EscapeString(l.text))
}

func writeSVG(b *bytes.Buffer, f *topology.Fabric) {
	p := newPicture(f)
	p.arrange()
	const bow = 40 // the room for cables within a column
	ends := margin + p.levels*(p.boxWidth+columnGap) - columnGap + margin
	w, h := bow+ends+p.endsPerRow*p.endWidth+margin, p.height+2*margin
	fmt.Fprintf(b, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="%d 0 %[1]d %[2]d">`+"\n", w, h, -bow)
	fmt.Fprintf(b, "<style>text{font:11px monospace}.switch{fill:#cfe0f7}.end{fill:#e4f2dc}"+
		"path{fill:none;stroke:#35588a;opacity:%.2f}path:hover{stroke:#d33;opacity:1}</style>\n", max(0.15, min(0.9, 40/float64(1+len(p.pairs)))))
	fmt.Fprintf(b, `<rect x="%d" width="%d" height="%d" fill="white"/>`+"\n", -bow, w, h)
	for _, pair := range p.pairs {
		left, right := pair[0], pair[1]
		if left.x > right.x {
			left, right = right, left
		}
		x, y, toY := left.x+p.boxWidth, left.y+lineHeight/2, right.y+lineHeight/2
		shape := fmt.Sprintf("M%d %dL%d %d", x, y, right.x, toY)
		if left.x == right.x {
			shape = fmt.Sprintf("M%d %dC%d %d %d %d %d %d", left.x, y-4, left.x-bow, y-12, left.x-bow, toY+12, left.x, toY+4)
		}
		fmt.Fprintf(b, `<path d="%s" stroke-width="%d"><title>%s to %s: %d</title></path>`+"\n", shape, min(p.cables[pair], 4), left.text, right.text, p.cables[pair])
	}
	for _, box := range p.boxes {
		writeLabel(b, box.label, "switch", box.x, box.y, p.boxWidth)
		for i, l := range box.ends {
			writeLabel(b, l, "end", ends+i%p.endsPerRow*p.endWidth, box.y+i/p.endsPerRow*lineHeight, p.endWidth-3)
		}
	}
	fmt.Fprint(b, "</svg>\n")
}

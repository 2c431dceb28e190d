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
	"strings"
	"unicode/utf8"

	"github.com/verbena-ib/verbena/internal/config/levels"
	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/ib"
)

// Sizes, in pixels.
const (
	letterWidth = 7 // at the font's size
	lineHeight  = 18
	margin      = 16
	columnGap   = 220
	blockWidth  = 900 // the most for a switch's block of ports
	arcWidth    = 40  // the room for the arcs between switches of one column
)

// label is the text in a rectangle, and the title that shows when the pointer is over it.
type label struct {
	text, title string
	condition   condition // of an end port's link
}

// box is a switch with the end ports that are cabled to it, or stands for the ports that have no
// switch.
type box struct {
	label
	levels.Switch
	index int // among the boxes
	level int
	ends  []label
	x, y  int
}

// trunk is the cables between two switches that are in one condition.
type trunk struct {
	ends      [2]*box
	condition condition
}

// picture is the layout of a fabric.
type picture struct {
	boxes      []*box
	trunks     []trunk            // in the order of their first cables
	cables     map[trunk][]string // a line for each
	conditions conditions
	counts     map[condition]int // of cables

	// arrange sets these.
	boxWidth, endWidth int
	endsPerRow         int
	levels, height     int
}

func newPicture(f *topology.Fabric) *picture {
	p := &picture{cables: map[trunk][]string{}, conditions: conditionsOf(f), counts: map[condition]int{}}
	boxOf := map[*topology.Node]*box{}
	for i, n := range f.Switches {
		b := &box{label: label{text: n.Name, title: title(n, n.GUID, n.Port0.LID)}, index: i}
		boxOf[n] = b
		p.boxes = append(p.boxes, b)
	}
	p.addEndPorts(f, boxOf)
	for _, c := range f.Cables {
		condition, state := p.conditions.of(c)
		p.counts[condition]++
		if a, b := boxOf[c[0].Node], boxOf[c[1].Node]; a != nil && b != nil {
			p.join(a, b, condition, fmt.Sprintf("%s/%d to %s/%d: %s", a.text, c[0].Port, b.text, c[1].Port, state))
		}
	}
	return p
}

func title(n *topology.Node, guid ib.GUID, lid ib.LID) string {
	return fmt.Sprintf("%s\n%v, LID %d", n.Description, guid, lid)
}

// addEndPorts puts each port of an adapter or a router beside its switch.
func (p *picture) addEndPorts(f *topology.Fabric, boxOf map[*topology.Node]*box) {
	places := f.Places()
	peers := f.Peers()
	loose := &box{label: label{text: "no switch", title: "ports that are not cabled to a switch"}}
	for _, n := range slices.Concat(f.Adapters(), f.Routers) {
		for i, port := range n.Ports {
			end := topology.End{Node: n, Port: ib.PortNum(i + 1)}
			l := label{text: places[n], title: title(n, port.GUID, port.LID)}
			if len(n.Ports) > 1 {
				l.text += fmt.Sprint("/", end.Port)
			}
			far, cabled := peers[end]
			if cabled {
				var state string
				l.condition, state = p.conditions.of(topology.Cable{end, far})
				l.text = l.condition.mark() + l.text
				l.title += fmt.Sprintf("\n%s to %s", state, places.OfPort(far))
			}
			at := cmp.Or(boxOf[far.Node], loose)
			if cabled && at == loose {
				l.text += " ↔ " + places[far.Node]
			}
			at.ends = append(at.ends, l)
			if !ib.IsAggregationNode(n.Description) {
				at.Hosts++
			}
		}
	}
	if loose.ends != nil {
		p.boxes = append(p.boxes, loose)
	}
}

// join adds a cable between two switches.
func (p *picture) join(a, b *box, c condition, line string) {
	if a.index > b.index {
		a, b = b, a
	}
	t := trunk{ends: [2]*box{a, b}, condition: c}
	if p.cables[t] == nil {
		p.trunks = append(p.trunks, t)
	}
	p.cables[t] = append(p.cables[t], line)
	if !slices.Contains(a.Neighbours, b.index) {
		a.Neighbours = append(a.Neighbours, b.index)
		b.Neighbours = append(b.Neighbours, a.index)
	}
}

func width(l label) int { return letterWidth*utf8.RuneCountInString(l.text) + 10 }

func (p *picture) assignLevels() {
	var switches []levels.Switch
	for _, b := range p.boxes {
		switches = append(switches, b.Switch)
	}
	for i, level := range levels.Assign(switches) {
		p.boxes[i].level = int(level)
		p.levels = max(p.levels, int(level)+1)
	}
}

// measure makes all boxes as wide as the widest, and likewise all end ports.
func (p *picture) measure() {
	mostEnds := 0
	for _, b := range p.boxes {
		p.boxWidth = max(p.boxWidth, width(b.label))
		mostEnds = max(mostEnds, len(b.ends))
		for _, l := range b.ends {
			p.endWidth = max(p.endWidth, width(l))
		}
	}
	p.endsPerRow = max(1, min(mostEnds, blockWidth/max(1, p.endWidth)))
}

// arrange gives each box its position. Level 0 is stacked by the height of its blocks of ports, and
// the other levels are spread evenly over the picture.
func (p *picture) arrange() {
	p.assignLevels()
	p.measure()
	columns := map[int][]*box{}
	for _, b := range p.boxes {
		columns[b.level] = append(columns[b.level], b)
	}
	for _, b := range columns[0] {
		b.y = margin + p.height
		rows := max(1, (len(b.ends)+p.endsPerRow-1)/p.endsPerRow)
		p.height += rows*lineHeight + lineHeight/2
	}
	for _, column := range columns {
		p.height = max(p.height, len(column)*(lineHeight+4))
	}
	for level, column := range columns {
		for i, b := range column {
			b.x = margin + (p.levels-1-level)*(p.boxWidth+columnGap)
			if level > 0 {
				b.y = margin + (2*i+1)*p.height/(2*len(column)) - lineHeight/2
			}
		}
	}
}

func writeLabel(b *bytes.Buffer, l label, class string, x, y, width int) {
	fmt.Fprintf(b, `<g><title>%s</title>`, html.EscapeString(l.title))
	fmt.Fprintf(b, `<rect class="%s %v" x="%d" y="%d" width="%d" height="%d" rx="3"/>`,
		class, l.condition, x, y, width, lineHeight-2)
	fmt.Fprintf(b, `<text x="%d" y="%d">%s</text></g>`+"\n",
		x+4, y+lineHeight-6, html.EscapeString(l.text))
}

// writeLink draws one line for all the cables of a trunk: straight between columns, and
// an arc within one.
func (p *picture) writeLink(b *bytes.Buffer, t trunk) {
	const maxStroke = 4
	left, right := t.ends[0], t.ends[1]
	if left.x > right.x {
		left, right = right, left
	}
	fromY := left.y + lineHeight/2
	toY := right.y + lineHeight/2
	shape := fmt.Sprintf("M%d %dL%d %d", left.x+p.boxWidth, fromY, right.x, toY)
	if left.x == right.x {
		x := left.x
		shape = fmt.Sprintf("M%d %dC%d %d %d %d %d %d",
			x, fromY-4, x-arcWidth, fromY-12, x-arcWidth, toY+12, x, toY+4)
	}
	cables := p.cables[t]
	fmt.Fprintf(b, `<path class="%v" d="%s" stroke-width="%d"><title>%s</title></path>`+"\n",
		t.condition, shape, min(len(cables), maxStroke), html.EscapeString(strings.Join(cables, "\n")))
}

// writeLegend counts the links that are not healthy, at a height. It returns how much room that takes.
func (p *picture) writeLegend(b *bytes.Buffer, y int) (height int) {
	const sampleWidth = 40
	for _, c := range []condition{down, degraded} {
		if p.counts[c] > 0 {
			height += lineHeight
			fmt.Fprintf(b, `<path class="%v" d="M%d %dh%d"/><text x="%d" y="%d">%s%[1]v: %[8]d</text>`+"\n",
				c, margin, y+height-4, sampleWidth, 2*margin+sampleWidth, y+height, c.mark(), p.counts[c])
		}
	}
	return height
}

func writeSVG(b *bytes.Buffer, f *topology.Fabric) {
	p := newPicture(f)
	p.arrange()
	endsX := margin + p.levels*(p.boxWidth+columnGap) - columnGap + margin
	w := arcWidth + endsX + p.endsPerRow*p.endWidth + margin
	var legend bytes.Buffer
	h := p.height + 2*margin + p.writeLegend(&legend, p.height+margin)
	opacity := max(0.15, min(0.9, 40/float64(1+len(p.trunks)))) // the more lines, the fainter

	fmt.Fprintf(b, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" `+
		`viewBox="%d 0 %[1]d %[2]d">`+"\n", w, h, -arcWidth)
	fmt.Fprintf(b, "<style>text{font:11px monospace}.switch{fill:#cfe0f7}.end{fill:#e4f2dc}"+
		"path{fill:none;stroke:#35588a;opacity:%.2f}path:hover{stroke:#000;opacity:1}"+
		".down{stroke:#c01c28;stroke-dasharray:7 4}.degraded{stroke:#b35c00;stroke-dasharray:2 3}"+
		"path.down,path.degraded{opacity:1;stroke-width:2.5}"+
		"rect.down{fill:#fbdcdc}rect.degraded{fill:#ffe9c7}</style>\n",
		opacity)
	fmt.Fprintf(b, `<rect x="%d" width="%d" height="%d" fill="white"/>`+"\n", -arcWidth, w, h)
	worstOnTop := func(a, b trunk) int { return cmp.Compare(a.condition, b.condition) }
	slices.SortStableFunc(p.trunks, worstOnTop)
	for _, t := range p.trunks {
		p.writeLink(b, t)
	}
	b.Write(legend.Bytes())
	for _, box := range p.boxes {
		writeLabel(b, box.label, "switch", box.x, box.y, p.boxWidth)
		for i, l := range box.ends {
			row, column := i/p.endsPerRow, i%p.endsPerRow
			writeLabel(b, l, "end", endsX+column*p.endWidth, box.y+row*lineHeight, p.endWidth-3)
		}
	}
	fmt.Fprint(b, "</svg>\n")
}

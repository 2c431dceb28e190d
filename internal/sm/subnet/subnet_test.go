package subnet

import (
	"slices"
	"testing"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

const noRoute = 255

// line is a subnet of this shape, in which the link between the switches is the slowest:
//
//	a --- 1 [left] 2 --- 2 [right] 1 --- b
//
// The LIDs are 1 to 4, from the left.
type line struct {
	Subnet
	a, b        *Port
	left, right *Node
}

func newNode(ports int) *Node {
	n := &Node{Ports: make([]*Port, 1+ports)}
	for num := 1; num <= ports; num++ {
		n.Ports[num] = &Port{Node: n, Num: ib.PortNum(num)}
	}
	return n
}

func newSwitch(lft ...byte) *Node {
	n := newNode(3)
	n.Switch = &Switch{LFT: lft}
	n.Ports[0] = &Port{Node: n}
	setLink(n.Ports[0], ib.MTU256, ib.SDR)
	return n
}

func setLink(p *Port, mtu ib.MTU, speed ib.Speed) {
	p.Info.MTUCap = ib.MTU4096
	p.Info.NeighborMTU = mtu
	p.Info.Width = ib.Widths(ib.Width(4).Code())
	p.Info.Speed = wire.FieldsOf(speed.Only())
}

func connect(a, b *Port, mtu ib.MTU, speed ib.Speed) {
	a.Peer, b.Peer = b, a
	setLink(a, mtu, speed)
	setLink(b, mtu, speed)
}

func newLine() *line {
	l := &line{
		a:     newNode(2).Ports[1],
		b:     newNode(1).Ports[1],
		left:  newSwitch(noRoute, 1, 0, 2, 2),
		right: newSwitch(noRoute, 2, 2, 0, 1),
	}
	connect(l.a, l.left.Ports[1], ib.MTU4096, ib.EDR)
	connect(l.left.Ports[2], l.right.Ports[2], ib.MTU4096, ib.QDR)
	connect(l.right.Ports[1], l.b, ib.MTU2048, ib.HDR)
	l.EndPorts = []*Port{l.a, l.left.Ports[0], l.right.Ports[0], l.b}
	l.ByLID = append([]*Port{nil}, l.EndPorts...)
	l.ByGUID = map[ib.GUID]*Port{}
	for i, p := range l.EndPorts {
		p.GUID = ib.GUID(0x100 + i)
		p.Info.LID = ib.LID(1 + i)
		p.Info.Prefix = ib.LinkLocal
		l.ByGUID[p.GUID] = p
	}
	return l
}

func TestTraceFindsTheLimitsOfAPath(t *testing.T) {
	l := newLine()
	for name, c := range map[string]struct {
		from, to *Port
		want     PathLimits
	}{
		"between adapters": {l.a, l.b, PathLimits{MTU: ib.MTU2048, Gbps: 40}},
		"to itself":        {l.a, l.a, PathLimits{MTU: ib.MTU4096, Gbps: 100}},
		"to a switch":      {l.a, l.left.Ports[0], PathLimits{MTU: ib.MTU4096, Gbps: 100}},
		"from a switch":    {l.right.Ports[0], l.b, PathLimits{MTU: ib.MTU2048, Gbps: 200}},
	} {
		if got, reached := l.Trace(c.from, c.to.LID()); !reached || got != c.want {
			t.Errorf("%s: got %+v, reached %t; want %+v", name, got, reached, c.want)
		}
	}
}

func TestTraceEndsOnWrongTables(t *testing.T) {
	for name, damage := range map[string]func(*line){
		"no route":        func(l *line) { l.right.LFT[4] = noRoute },
		"a short table":   func(l *line) { l.right.LFT = l.right.LFT[:4] },
		"a free port":     func(l *line) { l.right.LFT[4] = 3 },
		"a loop":          func(l *line) { l.right.LFT[4] = 2 },
		"another adapter": func(l *line) { l.left.LFT[4] = 1 },
	} {
		l := newLine()
		damage(l)
		if _, reached := l.Trace(l.a, l.b.LID()); reached {
			t.Errorf("with %s, b is reached", name)
		}
	}
}

func TestLookups(t *testing.T) {
	l := newLine()
	if l.PortByLID(4) != l.b || l.PortByLID(0) != nil || l.PortByLID(ib.PermissiveLID) != nil {
		t.Error("LID 4 must be b's, and LIDs 0 and 0xffff nobody's")
	}
	if l.PortByGID(l.b.GID()) != l.b || l.PortByGID(ib.NewGID(1, l.b.GUID)) != nil {
		t.Error("b must be found by its GID, and not under another subnet prefix")
	}
	if external := l.right.Ports[2]; external.EndPort() != l.right.Ports[0] || external.LID() != 3 {
		t.Errorf("a switch's external port has LID %d, want that of its port 0", external.LID())
	}
	l.a.Node.Ports[2] = nil
	if got := slices.Collect(l.a.Node.KnownPorts()); !slices.Equal(got, []*Port{l.a}) {
		t.Errorf("a's node has %d known ports, want only a", len(got))
	}
}

func TestPartitions(t *testing.T) {
	both := &Port{PKeys: []ib.PKey{0x0001, 0, 0x8001}}
	limited := &Port{PKeys: []ib.PKey{0x0001}}
	alsoLimited := &Port{PKeys: []ib.PKey{0x0001, 0x8002}}
	for partition, want := range map[ib.PKey]ib.PKey{0x0001: 0x8001, 0x8002: 0, 0x8000: 0} {
		if got := both.PKey(partition); got != want {
			t.Errorf("the key for %v is %v, want %v", partition, got, want)
		}
	}
	if !limited.SharesPartition(both) || !limited.SharesPartition(limited) {
		t.Error("a limited member must reach a full one, and itself")
	}
	if limited.SharesPartition(alsoLimited) {
		t.Error("two limited members share a partition")
	}
}

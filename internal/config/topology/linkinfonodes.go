package topology

// This file finds the nodes that iblinkinfo's lines are about. Lines name no node by its GUID, those
// of --line have no types, and those of the default layout give only a peer's LID and description.

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/verbena-ib/verbena/internal/ib"
)

// portLabel is how a port is known on all lines that mention it. Without the port's number, it is
// that of a switch, or of an adapter's port.
type portLabel struct {
	guid        ib.GUID // only with --line
	lid, num    int
	description string
}

func (p *linkInfoPort) label(e linkInfoEnd) portLabel {
	label := portLabel{lid: e.lid, num: e.num, description: strings.Join(strings.Fields(e.description), " ")}
	if p.heading == nil {
		label.guid = e.guid
	}
	return label
}

func (l portLabel) node() portLabel {
	l.num = 0
	return l
}

// linkInfoNodes knows the nodes by the labels of their ports.
type linkInfoNodes struct {
	*builder
	// The ports that have been seen with a label. Only a switch has several.
	firstNum   map[portLabel]int
	isMultiple map[portLabel]bool

	// The nodes that have lines of their own. A key that fits several has nil.
	byLink    map[[2]portLabel]*record // by a port and its peer
	byLabel   map[portLabel]*record
	byHeading map[*linkInfoHeading]*record
	listed    map[ib.NodeType]bool

	isGuessed map[*record]bool // no heading says what it is
}

func (b *builder) addLinkInfoPorts(ports []linkInfoPort) {
	n := linkInfoNodes{
		builder:    b,
		firstNum:   map[portLabel]int{},
		isMultiple: map[portLabel]bool{},
		byLink:     map[[2]portLabel]*record{},
		byLabel:    map[portLabel]*record{},
		byHeading:  map[*linkInfoHeading]*record{},
		listed:     map[ib.NodeType]bool{},
		isGuessed:  map[*record]bool{},
	}
	for _, p := range ports {
		n.see(p.label(p.own))
		n.see(p.label(p.peer))
	}
	owners := make([]*record, len(ports))
	for i := 0; i < len(ports) && b.err == nil; i++ {
		owners[i] = n.addOwnEnd(&ports[i])
	}
	for i := 0; i < len(ports) && b.err == nil; i++ {
		n.addLink(owners[i], &ports[i])
	}
	n.warnOfDoubtfulAdapters()
	// iblinkinfo prints the node that it runs on last.
	if b.err == nil && len(owners) > 0 && owners[len(owners)-1].Type == ib.NodeCA {
		b.initiator = owners[len(owners)-1].GUID
	}
}

func (n *linkInfoNodes) see(port portLabel) {
	node := port.node()
	n.firstNum[node] = cmp.Or(n.firstNum[node], port.num)
	if n.firstNum[node] != port.num {
		n.isMultiple[node] = true
	}
}

// guessType tells a switch from an adapter where no heading does.
func (n *linkInfoNodes) guessType(port portLabel) ib.NodeType {
	hasAddress := port.guid != 0 || port.lid != 0
	sharesAddress := hasAddress && n.isMultiple[port.node()]
	if sharesAddress || port.num > MaxAdapterPorts || switchDescription.MatchString(port.description) {
		return ib.NodeSwitch
	}
	return ib.NodeCA
}

// warnOfDoubtfulAdapters warns of each node that was guessed to be an adapter, and looks like a switch
// of which the file has only a line.
func (n *linkInfoNodes) warnOfDoubtfulAdapters() {
	for _, r := range n.records {
		if !n.isGuessed[r] || r.Type != ib.NodeCA {
			continue
		}
		if doubt := r.doubtAsAdapter(); doubt != "" {
			n.warnf(r.line, "%q is taken for an adapter, but may be a switch, as %s; "+
				"iblinkinfo's whole output would tell", r.Description, doubt)
		}
	}
}

// doubtAsAdapter says what about a node is unusual for an adapter, if anything is.
func (r *record) doubtAsAdapter() string {
	const usualPorts = 2
	first := slices.IndexFunc(r.ports, func(p *recordPort) bool { return p != nil })
	if first < 0 {
		return ""
	}
	parts := adapterDescription.FindStringSubmatch(r.Description)
	namesDevice := parts != nil && parts[2] != ""
	switch peer := r.ports[first].peer; {
	case first > usualPorts:
		return fmt.Sprintf("no port below its port %d is seen", first)
	case !namesDevice && peer != nil && peer.node.Type == ib.NodeCA:
		return "its description names no device, and its peer is no switch"
	}
	return ""
}

// addOwnEnd records the port that a line is about, and returns its node.
func (n *linkInfoNodes) addOwnEnd(p *linkInfoPort) *record {
	n.line = p.line
	label := p.label(p.own)
	port := listedPort{typ: n.guessType(label), lid: p.own.lid, num: p.own.num, guid: p.own.guid}
	if p.heading != nil {
		port.typ = p.heading.typ
		port.guid = cmp.Or(port.guid, p.heading.guid)
	}
	r := n.byHeading[p.heading]
	switch {
	case r == nil:
		r = n.listedNode(port, p.own.description)
	case r.Type == ib.NodeSwitch && port.lid != 0 && r.port(0).LID != 0 && int(r.port(0).LID) != port.lid:
		n.failf("this port is not of the switch on line %d, which has LID %d; its own heading is missing",
			p.heading.line, r.port(0).LID)
	default:
		n.setAddress(r, port.num, port.guid, port.lid, port.lid != 0)
	}
	if p.heading != nil {
		n.byHeading[p.heading] = r
	}
	n.isGuessed[r] = p.heading == nil
	n.listed[r.Type] = true
	addUnique(n.byLink, [2]portLabel{label, p.label(p.peer)}, r)
	addUnique(n.byLabel, label.node(), r)
	return r
}

// addUnique maps a key to a node or, if it already stands for another, to nil.
func addUnique[Key comparable](nodes map[Key]*record, key Key, r *record) {
	if other, known := nodes[key]; known && other != r {
		r = nil
	}
	nodes[key] = r
}

func (n *linkInfoNodes) addLink(owner *record, p *linkInfoPort) {
	if p.peer.num == 0 {
		return
	}
	n.line = p.line
	peer := n.peerOf(owner, p)
	if peer == nil {
		n.failf("several nodes are described as %q and have LID %d, so this port's peer is unknown; "+
			"use iblinkinfo --line, which has GUIDs", p.peer.description, p.peer.lid)
		return
	}
	near, _ := n.link(owner, p.own.num, peer, p.peer.num)
	near.compare(p.rate, p.couldBe)
}

// peerOf returns the node at the other end of a line's link, or nil if it could be one of several.
func (n *linkInfoNodes) peerOf(owner *record, p *linkInfoPort) *record {
	label := p.label(p.peer)
	if r, known := n.byLink[[2]portLabel{label, p.label(p.own)}]; known {
		return r
	}
	r, known := n.byLabel[label.node()]
	if known && (label.guid != 0 || label.lid != 0 || (r != nil && r.Type == ib.NodeSwitch)) {
		return r
	}
	return n.unlistedPeer(owner, p)
}

// unlistedPeer returns a node that has no lines of its own. That is as it should be for all adapters
// with --switches-only, and for all switches with --cas-only.
func (n *linkInfoNodes) unlistedPeer(owner *record, p *linkInfoPort) *record {
	label := p.label(p.peer)
	typ := n.guessType(label)
	before := len(n.records)
	var r *record
	if p.peer.guid != 0 {
		port := listedPort{typ: typ, lid: p.peer.lid, num: p.peer.num, guid: p.peer.guid}
		r = n.listedNode(port, p.peer.description)
	} else {
		r = n.mention(n.unlistedID(owner, p, typ))
		r.Type = typ
		r.Description = p.peer.description
		r.needsNoRecord = true
		n.setAddress(r, p.peer.num, 0, p.peer.lid, false)
	}
	if len(n.records) > before {
		n.isGuessed[r] = true
	}
	if len(n.records) > before && n.listed[typ] {
		n.warnf(p.line, "%q has no lines of its own, so it has only the ports that its peers name",
			p.peer.description)
	}
	return r
}

// unlistedID returns the id of a peer that has no GUID. Ports of adapters are of the same one if they
// have different numbers, and a description that names a host.
func (n *linkInfoNodes) unlistedID(owner *record, p *linkInfoPort, typ ib.NodeType) string {
	peer := p.peer
	if typ == ib.NodeSwitch {
		return fmt.Sprintf("%s, LID %d", peer.description, peer.lid)
	}
	id := "adapter " + peer.description
	r := n.byID[id]
	host, _ := splitDescription(peer.description)
	if host != "" && (r == nil || r.canTake(peer.num, owner, p.own.num)) {
		return id
	}
	return fmt.Sprintf("%s at port %d of %s", id, p.own.num, owner.id)
}

// canTake reports whether a port is free, or already has its cable to another.
func (r *record) canTake(num int, other *record, otherNum int) bool {
	peer := r.port(ib.PortNum(num)).peer
	return peer == nil || (peer.node == other && int(peer.num) == otherNum)
}

package topology

// This file keeps a YAML document in an eighth of the memory that the library's nodes take,
// with its aliases and merge keys resolved.

import (
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/verbena-ib/verbena/internal/textfile"
)

const (
	// maxValues bounds a document with its aliases written out. A file without aliases cannot
	// pass it, since a value takes at least two bytes.
	maxValues = textfile.MaxSize / 2
	// maxMergedKeys bounds the keys that merge keys copy.
	maxMergedKeys = 4 << 20
	// maxDepth is more than any value of the format is nested.
	maxDepth = 10
)

type valueKind uint8

const (
	nullKind valueKind = iota
	scalarKind
	listKind
	mappingKind
	// unfinishedKind is that of an anchor's value while that is being read.
	unfinishedKind
)

// value is a YAML node. The zero value is a missing one.
type value struct {
	kind       valueKind
	store      uint16 // the index of the store that holds its text or its content
	start, end uint32 // of the text or the content
	line       int32  // where it is written
	usedOn     int32  // the line of the alias that brought it here, or 0
}

func (v value) isNull() bool { return v.kind == nullKind }

// at returns the line on which the value takes effect.
func (v value) at() int {
	if v.usedOn != 0 {
		return int(v.usedOn)
	}
	return int(v.line)
}

// within returns v, which is a part of whole, with the line of the alias by which whole was
// reached.
func (v value) within(whole value) value {
	if whole.usedOn != 0 {
		v.usedOn = whole.usedOn
	}
	return v
}

// store holds the values of one piece of a file. With a store for each piece, no slice grows
// large.
type store struct {
	text   []byte
	values []value // a list's entries, or a mapping's keys and values in turn
}

// document is a YAML document. It keeps the first error that is found in it. After an error, its
// methods return harmless values, so callers need not check at each step.
type document struct {
	err        *Error
	stores     []*store
	anchors    map[string]value
	mergedKeys int
}

func (d *document) failf(at value, format string, args ...any) {
	if d.err != nil {
		return
	}
	d.err = &Error{Line: max(1, at.at()), Cause: fmt.Sprintf(format, args...)}
	if at.at() != int(at.line) {
		d.err.Cause += fmt.Sprintf(" (this comes through an alias from line %d)", at.line)
	}
}

// content returns a list's entries, or a mapping's keys and values in turn.
func (d *document) content(v value) []value { return d.stores[v.store].values[v.start:v.end] }

// scalar returns a scalar's text, and "" for any other value.
func (d *document) scalar(v value) string {
	if v.kind != scalarKind {
		return ""
	}
	return string(d.stores[v.store].text[v.start:v.end])
}

// newStore has the values that follow go into a store of their own.
func (d *document) newStore() {
	if last := len(d.stores) - 1; last >= 0 {
		full := d.stores[last]
		// Cloning drops the spare capacity.
		full.text = slices.Clone(full.text)
		full.values = slices.Clone(full.values)
	}
	d.stores = append(d.stores, new(store))
}

func (d *document) addScalar(text string, line int32) value {
	last := len(d.stores) - 1
	s := d.stores[last]
	start := len(s.text)
	s.text = append(s.text, text...)
	return value{
		kind: scalarKind, line: line,
		store: uint16(last), start: uint32(start), end: uint32(len(s.text)),
	}
}

func (d *document) addCollection(kind valueKind, content []value, line int32) value {
	last := len(d.stores) - 1
	s := d.stores[last]
	start := len(s.values)
	s.values = append(s.values, content...)
	return value{
		kind: kind, line: line,
		store: uint16(last), start: uint32(start), end: uint32(len(s.values)),
	}
}

// extend returns a list with more entries. The result has a store to itself, so it is never copied
// again.
func (d *document) extend(list value, parts [][]value) value {
	entries := slices.Concat(slices.Insert(parts, 0, d.content(list))...)
	list.store = uint16(len(d.stores))
	list.start = 0
	list.end = uint32(len(entries))
	d.stores = append(d.stores, &store{values: entries}, new(store))
	return list
}

// add stores one of the library's nodes. Adding linesBefore to the node's line gives its line in
// the file.
func (d *document) add(n *yaml.Node, linesBefore int) value {
	v := value{line: int32(n.Line + linesBefore)}
	if n.Anchor != "" {
		d.anchors[n.Anchor] = value{kind: unfinishedKind, line: v.line}
	}
	switch {
	case n.Kind == yaml.AliasNode:
		return d.resolve(n.Value, v.line)
	case n.Tag == "!!null":
	case n.Kind == yaml.ScalarNode:
		v = d.addScalar(n.Value, v.line)
	case n.Kind == yaml.SequenceNode:
		v = d.addCollection(listKind, d.addAll(nil, n.Content, linesBefore), v.line)
	default:
		var m mapping
		d.addPairs(&m, n.Content, linesBefore)
		v = d.finishMapping(&m, v.line)
	}
	// A value within this one may have taken the anchor's name, and then it keeps it.
	if n.Anchor != "" && d.anchors[n.Anchor].kind == unfinishedKind {
		d.anchors[n.Anchor] = v
	}
	return v
}

func (d *document) addAll(values []value, nodes []*yaml.Node, linesBefore int) []value {
	values = slices.Grow(values, len(nodes))
	for _, n := range nodes {
		values = append(values, d.add(n, linesBefore))
	}
	return values
}

// resolve returns the value that an alias on a line stands for.
func (d *document) resolve(anchor string, line int32) value {
	v := d.anchors[anchor]
	if v.kind == unfinishedKind {
		d.failf(value{line: line}, "the alias *%s is inside the value that it stands for, "+
			"which starts on line %d", anchor, v.line)
		return value{line: line}
	}
	v.usedOn = line
	return v
}

// mapping is a YAML mapping that is being read.
type mapping struct {
	pairs  []value // keys and values in turn
	merges []int   // where in pairs the merge keys are
}

func (d *document) addPairs(m *mapping, nodes []*yaml.Node, linesBefore int) {
	for i := 0; i < len(nodes); i += 2 {
		key := nodes[i]
		if key.Tag == "!!merge" || key.Alias != nil && key.Alias.Tag == "!!merge" {
			m.merges = append(m.merges, len(m.pairs)+i)
		}
	}
	m.pairs = d.addAll(m.pairs, nodes, linesBefore)
}

// finishMapping stores a mapping. It replaces a merge key (<<) by those of its keys that are not
// there yet, so a mapping's own keys win, and then those of the earlier mappings in a list.
func (d *document) finishMapping(m *mapping, line int32) value {
	if m.merges == nil {
		return d.addCollection(mappingKind, m.pairs, line)
	}
	if len(m.merges) > 1 {
		d.failf(m.pairs[m.merges[1]],
			"a mapping has the merge key << twice; merge several as in <<: [*a, *b]")
	}
	at := m.merges[0]
	sources := d.mergeSources(m.pairs[at+1])
	pairs := slices.Delete(m.pairs, at, at+2)
	taken := map[string]bool{}
	noted := 0 // how much of pairs is in taken
	for _, source := range sources {
		for ; noted < len(pairs); noted += 2 {
			taken[d.scalar(pairs[noted])] = true
		}
		content := d.content(source)
		d.mergedKeys += len(content) / 2
		if d.mergedKeys > maxMergedKeys {
			d.failf(value{line: line},
				"from here on, merge keys copy more than %d keys", maxMergedKeys)
			break
		}
		for pair := range slices.Chunk(content, 2) {
			if !taken[d.scalar(pair[0])] {
				pairs = append(pairs, pair[0].within(source), pair[1].within(source))
			}
		}
	}
	return d.addCollection(mappingKind, pairs, line)
}

// mergeSources returns the mappings that the value of a merge key names.
func (d *document) mergeSources(merged value) []value {
	if d.err != nil {
		return nil
	}
	sources := []value{merged}
	if merged.kind == listKind {
		sources = d.list(merged, "")
	}
	d.mergedKeys += len(sources) // so that empty mappings count too
	for _, source := range sources {
		if source.kind != mappingKind {
			d.failf(source, "the merge key << takes a mapping or a list of mappings, "+
				"as in <<: *a or <<: [*a, *b]")
			return nil
		}
	}
	return sources
}

// checkSize refuses a value whose aliases stand for too much, before anything is made of them.
func (d *document) checkSize(root value) {
	if len(d.anchors) == 0 {
		return
	}
	count := 0
	var visit func(v value, depth int)
	visit = func(v value, depth int) {
		if v.isNull() || v.kind == scalarKind || depth > maxDepth {
			return
		}
		content := d.content(v)
		count += len(content)
		if count > maxValues {
			d.failf(v, "from here on, aliases make the file larger than %d values", maxValues)
		}
		for i := 0; i < len(content) && d.err == nil; i++ {
			visit(content[i].within(v), depth+1)
		}
	}
	visit(root, 0)
}

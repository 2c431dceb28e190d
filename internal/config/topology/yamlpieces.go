package topology

// The YAML library has no interface for streams, and its nodes take up to 50 times the memory of
// their text. So this file hands it the long lists at the top of a file a piece at a time.
//
// Only the library decides what the text means. Where an entry seems to end, the piece is closed
// with a marker. The cut stands only if the library finds that marker as the last entry of a
// list at the top, and so not in a comment, a quotation or another entry. The next piece is then
// put behind a lead that opens such a list again.

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// pieceSize is the least size of a piece, but for the last.
const pieceSize = 64 << 10

const marker = "the-end-of-a-piece"

// cut is a place between two entries of a list.
type cut struct {
	at    int    // in the text
	lead  string // opens the list, up to where an entry can follow
	close string // adds the marker, and ends the list and the file
}

// piece is a part of a file, as the library has read it.
type piece struct {
	root        *yaml.Node
	end         *cut // nil for the last
	linesBefore int  // what turns the library's lines into the file's
}

// read returns the file's one document.
func (d *document) read(text []byte, size int) value {
	d.anchors = map[string]value{}
	if bytes.Contains(text, []byte(marker)) || bytes.Contains(text, []byte("%TAG")) { // which holds for all pieces
		size = len(text)
	}
	var top mapping
	var parts [][]value // the later entries of the list that has been cut
	var firstLine int32
	for start, line := new(cut), 1; start != nil; {
		d.newStore()
		p := d.readPiece(text, *start, line, size)
		if d.err != nil {
			return value{}
		}
		if start.at == 0 && p.end == nil {
			return d.add(p.root, 0)
		}
		pairs := p.root.Content
		if p.end != nil {
			open := pairs[len(pairs)-1]
			last := len(open.Content) - 1
			line, open.Content = open.Content[last].Line+p.linesBefore, open.Content[:last]
		}
		if start.at == 0 {
			firstLine = int32(p.root.Line)
		} else {
			parts = append(parts, d.addAll(nil, pairs[1].Content[1:], p.linesBefore)) // after the lead's entry
			pairs = pairs[2:]
			if len(pairs) > 0 || p.end == nil {
				list := &top.pairs[len(top.pairs)-1]
				*list = d.extend(*list, parts)
				parts = nil
			}
		}
		d.addPairs(&top, pairs, p.linesBefore)
		start = p.end
	}
	return d.finishMapping(&top, firstLine)
}

// readPiece reads from a cut on a line to the next cut that stands, or else to the end.
func (d *document) readPiece(text []byte, start cut, line, size int) piece {
	for ; start.at+size < len(text); size *= 2 {
		for _, end := range guessCuts(text, start, size) {
			lead := d.leadTo(start, text[start.at:end.at])
			root, fault := decode(slices.Concat(lead, text[start.at:end.at], []byte(end.close)))
			if fault == nil && endsInMarker(root) {
				return piece{root, &end, line - 1 - bytes.Count(lead, []byte("\n"))}
			}
		}
	}
	lead := d.leadTo(start, text[start.at:])
	linesBefore := line - 1 - bytes.Count(lead, []byte("\n"))
	root, fault := decode(slices.Concat(lead, text[start.at:]))
	if fault != nil {
		d.failf(value{line: int32(max(line, fault.Line+linesBefore))}, "%s", fault.Cause)
	}
	return piece{root: root, linesBefore: linesBefore}
}

var aliasName = regexp.MustCompile(`\*([\w-]+)`)

// leadTo returns what goes before a piece. Its one entry defines the anchors of earlier pieces.
func (d *document) leadTo(start cut, text []byte) []byte {
	if start.at == 0 {
		return nil
	}
	lead := []byte(start.lead + "[")
	for _, alias := range aliasName.FindAllSubmatch(text, -1) {
		if _, known := d.anchors[string(alias[1])]; known {
			lead = append(lead, "&"+string(alias[1])+" 0,"...)
		}
	}
	return append(lead, "]\n"...)
}

// guessCuts returns places that look like cuts, between size and twice that from the start.
func guessCuts(text []byte, start cut, size int) (cuts []cut) {
	from := start.at + size
	text = text[:min(len(text), from+size)]
	if at, indent, found := outermostDash(text, from); found {
		dash := strings.Repeat(" ", indent) + "- "
		cuts = append(cuts, cut{at, "list:\n" + dash, dash + marker})
	}
	// A list in brackets is inside braces too if the whole file is in flow style, as JSON is.
	for _, style := range []cut{{lead: "{list: [", close: "]}"}, {lead: "list: [", close: "]"}} {
		if at, found := commaAtDepth(text, start, from, len(style.close)); found {
			cuts = append(cuts, cut{at, style.lead, ", " + marker + style.close})
		}
	}
	return cuts
}

// outermostDash finds the first of the least indented lines that start with a dash.
func outermostDash(text []byte, from int) (at, indent int, found bool) {
	offset := from
	for line := range bytes.Lines(text[from:]) {
		rest := bytes.TrimLeft(line, " ")
		spaces := len(line) - len(rest)
		isEntry := bytes.HasPrefix(rest, []byte("- ")) || bytes.HasPrefix(rest, []byte("-\n"))
		if offset > from && isEntry && (!found || spaces < indent) {
			at, indent, found = offset, spaces, true
		}
		offset += len(line)
	}
	return at, indent, found
}

// commaAtDepth finds the first comma that is within so many brackets and braces.
func commaAtDepth(text []byte, start cut, from, want int) (at int, found bool) {
	depth := strings.Count(start.lead, "[") + strings.Count(start.lead, "{")
	for at = start.at; at < len(text); at++ {
		switch text[at] {
		case '[', '{':
			depth++
		case ']', '}':
			depth--
		case ',':
			if depth == want && at >= from {
				return at, true
			}
		}
	}
	return 0, false
}

// endsInMarker reports whether a piece ends in a list that a lead can continue.
func endsInMarker(root *yaml.Node) bool {
	if root.Kind != yaml.MappingNode || len(root.Content) == 0 {
		return false
	}
	isIndented := root.Style != yaml.FlowStyle && root.Content[0].Column != 1
	list := root.Content[len(root.Content)-1]
	if isIndented || list.Kind != yaml.SequenceNode || len(list.Content) == 0 || root.Anchor+list.Anchor != "" {
		return false
	}
	last := list.Content[len(list.Content)-1]
	return last.Kind == yaml.ScalarNode && last.Style == 0 && last.Value == marker
}

// decode returns the one document of a text.
func decode(text []byte) (*yaml.Node, *Error) {
	var first, next yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	err := decoder.Decode(&first)
	if errors.Is(err, io.EOF) {
		return nil, &Error{Line: 1, Cause: `the file is empty; a fabric file starts with "version: 1"`}
	}
	for err == nil {
		err = decoder.Decode(&next)
		if err == nil && next.Content[0].Tag != "!!null" {
			return nil, &Error{Line: next.Line, Cause: "a fabric file holds one YAML document, and a second starts here"}
		}
	}
	if !errors.Is(err, io.EOF) {
		return nil, parseSyntaxError(text, err)
	}
	return first.Content[0], nil
}

var (
	syntaxError   = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)
	unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)
	// grammarError matches the errors whose lines the library counts from 0.
	grammarError = regexp.MustCompile(`^did not find expected (key|node content|'-' indicator|',' or|<document start>)`)
)

// parseSyntaxError takes the line and the cause out of the library's error.
func parseSyntaxError(text []byte, err error) *Error {
	parts := syntaxError.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(parts[1])
	cause := parts[2]
	if grammarError.MatchString(cause) {
		line++
	}
	anchor := unknownAnchor.FindStringSubmatch(cause)
	var alias *regexp.Regexp
	if anchor != nil {
		alias = regexp.MustCompile(`^[^#]*\*` + regexp.QuoteMeta(anchor[1]) + `([^\w-]|$)`)
		cause = "the alias *" + anchor[1] + " has no anchor &" + anchor[1] + " before it"
	}
	number := 0
	for content := range bytes.Lines(text) {
		number++
		if alias != nil && line == 0 && alias.Match(content) {
			line = number
		} else if number == line && bytes.HasPrefix(bytes.TrimLeft(content, " "), []byte("\t")) {
			cause = "it is indented with tabs, where YAML needs spaces"
		}
	}
	return &Error{Line: max(1, line), Cause: "this is not valid YAML: " + cause}
}

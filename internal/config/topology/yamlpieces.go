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

// marker is the entry that closes a piece. A file that has this text is read whole.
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
	linesBefore int  // added to the library's line numbers, it gives the file's
}

// read returns the file's one document, which it reads in pieces of at least the given size.
func (d *document) read(text []byte, size int) value {
	d.anchors = map[string]value{}
	// A %TAG directive would have to hold for all pieces.
	if bytes.Contains(text, []byte(marker)) || bytes.Contains(text, []byte("%TAG")) {
		size = len(text)
	}
	var top mapping
	var parts [][]value // the later entries of the list that has been cut
	var firstLine int32
	line := 1 // on which the piece starts
	for start := new(cut); start != nil; {
		d.newStore()
		p := d.readPiece(text, *start, line, size)
		if d.err != nil {
			return value{}
		}
		isFirst := start.at == 0
		isLast := p.end == nil
		if isFirst && isLast {
			return d.add(p.root, 0)
		}
		if !isLast {
			line = p.removeMarker()
		}
		pairs := p.root.Content
		if isFirst {
			firstLine = int32(p.root.Line)
		} else {
			// The first pair is the lead's. Its list continues the one that was cut.
			entries := pairs[1].Content[1:] // after the lead's own entry
			parts = append(parts, d.addAll(nil, entries, p.linesBefore))
			pairs = pairs[2:]
			if listEnds := len(pairs) > 0 || isLast; listEnds {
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

// removeMarker takes the marker off the piece's last list, and returns its line in the file, on
// which the next piece starts.
func (p piece) removeMarker() (line int) {
	list := p.root.Content[len(p.root.Content)-1]
	last := len(list.Content) - 1
	line = list.Content[last].Line + p.linesBefore
	list.Content = list.Content[:last]
	return line
}

// readPiece reads from a cut, which is on the given line, to the next cut that stands, or else to
// the end.
func (d *document) readPiece(text []byte, start cut, line, size int) piece {
	linesBefore := func(lead []byte) int { return line - 1 - bytes.Count(lead, []byte("\n")) }
	for ; start.at+size < len(text); size *= 2 {
		for _, end := range guessCuts(text, start, size) {
			body := text[start.at:end.at]
			lead := d.leadTo(start, body)
			root, err := decode(slices.Concat(lead, body, []byte(end.close)))
			if err == nil && endsInMarker(root) {
				return piece{root: root, end: &end, linesBefore: linesBefore(lead)}
			}
		}
	}
	body := text[start.at:]
	lead := d.leadTo(start, body)
	root, err := decode(slices.Concat(lead, body))
	if err != nil {
		d.failf(value{line: int32(max(line, err.Line+linesBefore(lead)))}, "%s", err.Cause)
	}
	return piece{root: root, linesBefore: linesBefore(lead)}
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
		cuts = append(cuts, cut{at: at, lead: "list:\n" + dash, close: dash + marker})
	}
	// A list in brackets is inside braces too if the whole file is in flow style, as JSON is.
	for _, style := range []cut{{lead: "{list: [", close: "]}"}, {lead: "list: [", close: "]"}} {
		if at, found := commaAtDepth(text, start, from, len(style.close)); found {
			cuts = append(cuts, cut{at: at, lead: style.lead, close: ", " + marker + style.close})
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
			at = offset
			indent = spaces
			found = true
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
	hasAnchor := root.Anchor != "" || list.Anchor != ""
	if isIndented || hasAnchor || list.Kind != yaml.SequenceNode || len(list.Content) == 0 {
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
		const cause = `the file is empty; a fabric file starts with "version: 1"`
		return nil, &Error{Line: 1, Cause: cause}
	}
	for err == nil {
		err = decoder.Decode(&next)
		if err == nil && next.Content[0].Tag != "!!null" {
			const cause = "a fabric file holds one YAML document, and a second starts here"
			return nil, &Error{Line: next.Line, Cause: cause}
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
	grammarError = regexp.MustCompile(
		`^did not find expected (key|node content|'-' indicator|',' or|<document start>)`)
)

// parseSyntaxError takes the line and the cause out of the library's error. It finds the line of
// an unknown alias, which the library does not give, and points out tabs in the indentation.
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

package topology

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// document walks YAML and keeps the first fault that it finds. After a fault,
// its methods return harmless values, so callers need not check at each step.
type document struct {
	err *Error
}

func (d *document) failf(at *yaml.Node, format string, args ...any) {
	if d.err == nil {
		d.err = &Error{Line: at.Line, Cause: fmt.Sprintf(format, args...)}
	}
}

var syntaxError = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)

// root returns the file's one document.
func (d *document) root(data []byte) *yaml.Node {
	var first, second yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	err := decoder.Decode(&first)
	if errors.Is(err, io.EOF) {
		d.failf(&yaml.Node{Line: 1}, `the file is empty; a fabric file starts with "version: 1"`)
		return nil
	}
	for err == nil {
		if err = decoder.Decode(&second); err == nil && !isNull(second.Content[0]) {
			d.failf(&second, "a fabric file holds one YAML document, and a second starts here")
		}
	}
	if !errors.Is(err, io.EOF) {
		parts := syntaxError.FindStringSubmatch(err.Error())
		line, _ := strconv.Atoi(parts[1])
		if lines := bytes.SplitN(data, []byte("\n"), line+1); line > 0 && line <= len(lines) && bytes.HasPrefix(bytes.TrimLeft(lines[line-1], " "), []byte("\t")) {
			parts[2] = "it is indented with tabs, where YAML needs spaces"
		}
		d.failf(&yaml.Node{Line: max(1, line)}, "this is not valid YAML: %s", parts[2])
		return nil
	}
	return first.Content[0]
}

func isNull(n *yaml.Node) bool { return n == nil || n.Tag == "!!null" }

// is reports whether a node is there and of a kind, and resolves it if it is an alias.
func (d *document) is(n **yaml.Node, kind yaml.Kind, what, shape string) bool {
	if *n != nil && (*n).Kind == yaml.AliasNode {
		*n = (*n).Alias
	}
	if d.err != nil || isNull(*n) {
		return false
	}
	if (*n).Kind != kind {
		d.failf(*n, "%s must be %s", what, shape)
	}
	return d.err == nil
}

// fields returns the values of a mapping, which may have only the given keys.
func (d *document) fields(n *yaml.Node, what string, keys ...string) map[string]*yaml.Node {
	choices := strings.Join(keys, ", ")
	values := map[string]*yaml.Node{}
	if !d.is(&n, yaml.MappingNode, what, "a mapping with the keys "+choices) {
		return values
	}
	for pair := range slices.Chunk(n.Content, 2) {
		switch key := pair[0]; {
		case !slices.Contains(keys, key.Value):
			d.failf(key, "%s has no key %q; its keys are %s", what, key.Value, choices)
		case values[key.Value] != nil:
			d.failf(key, "%s has the key %q twice", what, key.Value)
		default:
			values[key.Value] = pair[1]
		}
	}
	return values
}

func (d *document) list(n *yaml.Node, what string) []*yaml.Node {
	if !d.is(&n, yaml.SequenceNode, what, "a list") {
		return nil
	}
	return n.Content
}

// text returns a scalar as it was written, or "" if it is missing.
func (d *document) text(n *yaml.Node, what string) string {
	if !d.is(&n, yaml.ScalarNode, what, "a single value") {
		return ""
	}
	return n.Value
}

// optional reads a number, also in hexadecimal, that is 0 if it is missing.
func (d *document) optional(n *yaml.Node, what string, most uint64) uint64 {
	text, base := d.text(n, what), 10
	digits, hex := strings.CutPrefix(strings.ToLower(text), "0x")
	if hex {
		base = 16
	}
	v, err := strconv.ParseUint(digits, base, 64)
	if text != "" && (err != nil || v > most) {
		d.failf(n, "%s must be a number from 0 to %d, not %q", what, most, text)
		return 0
	}
	return v
}

func (d *document) boolean(n *yaml.Node, what string, usual bool) bool {
	switch text := d.text(n, what); strings.ToLower(text) {
	case "":
	case "true", "yes":
		return true
	case "false", "no":
		return false
	default:
		d.failf(n, "%s must be true or false, not %q", what, text)
	}
	return usual
}

func (d *document) number(n *yaml.Node, what string, most int) int {
	text := d.text(n, what)
	v, err := strconv.Atoi(text)
	if err != nil || v < 1 || v > most {
		d.failf(n, "%s must be a number from 1 to %d, not %q", what, most, text)
		return 1
	}
	return v
}

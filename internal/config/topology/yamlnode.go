package topology

// This file reads a document's values as the types that the format has.

import (
	"slices"
	"strconv"
	"strings"
)

// fields are the values of a mapping, by key.
type fields map[string]value

// expect reports whether a value is there and can be read. It fails if the value is of another
// kind; what and shape name the value and the kind in that message.
func (d *document) expect(v value, kind valueKind, what, shape string) bool {
	if !v.isNull() && v.kind != kind {
		d.failf(v, "%s must be %s", what, shape)
	}
	return d.err == nil && !v.isNull()
}

// fields returns the values of a mapping, which may have only the given keys.
func (d *document) fields(v value, what string, keys ...string) fields {
	values := fields{}
	if d.err != nil || v.isNull() {
		return values
	}
	if v.kind != mappingKind {
		d.failf(v, "%s must be a mapping with the keys %s", what, strings.Join(keys, ", "))
		return values
	}
	for pair := range slices.Chunk(d.content(v), 2) {
		key := pair[0].within(v)
		name := d.scalar(key)
		_, twice := values[name]
		switch {
		case !slices.Contains(keys, name):
			d.failf(key, "%s has no key %q; its keys are %s", what, name, strings.Join(keys, ", "))
			return values
		case twice:
			d.failf(key, "%s has the key %q twice", what, name)
			return values
		}
		values[name] = pair[1].within(v)
	}
	return values
}

// list returns a list's entries, which must not be changed.
func (d *document) list(v value, what string) []value {
	if !d.expect(v, listKind, what, "a list") {
		return nil
	}
	entries := d.content(v)
	if v.usedOn != 0 {
		entries = slices.Clone(entries)
		for i := range entries {
			entries[i] = entries[i].within(v)
		}
	}
	return entries
}

// each calls a function for a list's entries, up to the first error.
func (d *document) each(v value, what string, read func(value)) {
	for _, entry := range d.list(v, what) {
		if d.err != nil {
			return
		}
		read(entry)
	}
}

// text returns a scalar as it was written, or "" if it is missing.
func (d *document) text(v value, what string) string {
	if !d.expect(v, scalarKind, what, "a single value") {
		return ""
	}
	return d.scalar(v)
}

// optionalNumber reads a number from 0 to most, in decimal or with 0x in hexadecimal. A missing
// one is 0.
func (d *document) optionalNumber(n value, what string, most uint64) uint64 {
	text := d.text(n, what)
	base := 10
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

// boolean reads true, yes, false or no. A missing value is the usual one.
func (d *document) boolean(n value, what string, usual bool) bool {
	text := d.text(n, what)
	switch strings.ToLower(text) {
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

// count reads a decimal number from least to most.
func (d *document) count(n value, what string, least, most int) int {
	text := d.text(n, what)
	v, err := strconv.Atoi(text)
	if err != nil || v < least || v > most {
		d.failf(n, "%s must be a number from %d to %d, not %q", what, least, most, text)
		return least
	}
	return v
}

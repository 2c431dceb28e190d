package topology

import (
	"slices"
	"strings"

	"github.com/verbena-ib/verbena/internal/textfile"
)

// Error is a mistake in a fabric file, with its line.
type Error = textfile.Error

// parser reads the text of a file in one format.
type parser func(text []byte) (*Fabric, *Error)

// format is one that is known by the shape of a line.
type format struct {
	name    string
	hasLine func(cursor) bool
	parse   parser
}

// formats returns all but YAML. Of a terminal's log that has several, the first is read.
func formats() []format {
	return []format{
		{name: "ibnetdiscover's output", hasLine: isDiscoverLine, parse: parseDiscover},
		{name: "a .db_csv file", hasLine: isDatabaseLine, parse: parseDatabase},
		{name: "a .lst file", hasLine: isSubnetListLine, parse: parseSubnetList},
		{name: "iblinkinfo's output", hasLine: isLinkInfoLine, parse: parseLinkInfo},
		{name: "a topology.conf", hasLine: isSlurmLine, parse: parseSlurm},
	}
}

// parserFor tells a text's format.
func parserFor(text []byte) parser {
	better := formats()
	best := parseYAMLOrExplain
	for line := range strings.Lines(string(text)) {
		i := slices.IndexFunc(better, func(f format) bool { return f.hasLine(cursor(line)) })
		if i >= 0 {
			best = better[i].parse
			better = better[:i]
		}
	}
	return best
}

// Load reads a fabric file.
func Load(path string) (*Fabric, error) {
	data, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, data)
}

// Parse reads the contents of a fabric file, in any of the formats. Its errors are of type *Error.
func Parse(name string, data []byte) (*Fabric, error) {
	if isDiscoverCache(data) {
		return nil, &Error{File: name, Line: 1, Cause: causeDiscoverCache}
	}
	text := textfile.Normalize(data)
	f, err := parserFor(text)(text)
	if err != nil {
		err.File = name
		return nil, err
	}
	for i, w := range f.Warnings {
		f.Warnings[i] = name + ":" + w
	}
	return f, nil
}

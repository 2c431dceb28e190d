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
	hasLine func(cursor) bool
	parse   parser
}

// parserFor tells a text's format. A terminal's log may have the output of several tools, and then
// the one that says most is read.
func parserFor(text []byte) parser {
	better := []format{
		{hasLine: isDiscoverLine, parse: parseDiscover},
		{hasLine: isDatabaseLine, parse: parseDatabase},
		{hasLine: isSubnetListLine, parse: parseSubnetList},
		{hasLine: isLinkInfoLine, parse: parseLinkInfo},
		{hasLine: isSlurmLine, parse: parseSlurm},
	}
	best := parseYAML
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

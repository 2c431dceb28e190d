package topology

import "github.com/verbena-ib/verbena/internal/textfile"

// Error is a mistake in a fabric file, with its line.
type Error = textfile.Error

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
	parse := parseYAML
	if isDump(text) {
		parse = parseDump
	}
	f, err := parse(text)
	if err != nil {
		err.File = name
		return nil, err
	}
	for i, w := range f.Warnings {
		f.Warnings[i] = name + ":" + w
	}
	return f, nil
}

package topology

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"regexp"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxFileSize is the size of the largest fabric file.
const MaxFileSize = 64 << 20

// Error is a fault in a fabric file.
type Error struct {
	File  string
	Line  int
	Cause string
}

func (e *Error) Error() string { return fmt.Sprintf("%s:%d: %s", e.File, e.Line, e.Cause) }

// Load reads a fabric file.
func Load(path string) (*Fabric, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, MaxFileSize+1))
	if err != nil {
		return nil, err
	}
	if len(data) > MaxFileSize {
		return nil, fmt.Errorf("%s: a fabric file may have at most %d MiB", path, MaxFileSize>>20)
	}
	return Parse(path, data)
}

// Parse reads the contents of a fabric file, in any of the formats. Its errors are of type *Error.
func Parse(name string, data []byte) (*Fabric, error) {
	parse, text := parseYAML, normalize(data)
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

// decoration is a terminal's colours, and Markdown's fences.
var decoration = regexp.MustCompile("\x1b\\[[0-9;?]*[A-Za-z]|(?m:^```\\w*$)")

// normalize returns text in UTF-8 with plain spaces and line ends, however it was saved.
func normalize(data []byte) []byte {
	fallback := unicode.UTF8
	switch {
	case len(data) > 1 && data[0] != 0 && data[1] == 0:
		fallback = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case len(data) > 1 && data[0] == 0 && data[1] != 0:
		fallback = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	case !utf8.Valid(data):
		fallback = charmap.Windows1252
	}
	if text, _, err := transform.Bytes(unicode.BOMOverride(fallback.NewDecoder()), data); err == nil {
		data = text
	}
	for _, swap := range [][2]string{{"\r\n", "\n"}, {"\r", "\n"}, {"\u00a0", " "}} {
		data = bytes.ReplaceAll(data, []byte(swap[0]), []byte(swap[1]))
	}
	if bytes.Contains(data, []byte("\x1b[")) || bytes.Contains(data, []byte("```")) {
		data = decoration.ReplaceAll(data, nil)
	}
	return bytes.TrimSuffix(data, []byte("\x1a")) // the DOS end-of-file mark
}

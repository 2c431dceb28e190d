// Package textfile reads the files that people write, however they were saved.
package textfile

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

// MaxSize is the size of the largest file.
const MaxSize = 64 << 20

// Error is a fault in a file.
type Error struct {
	File  string
	Line  int
	Cause string
}

func (e *Error) Error() string { return fmt.Sprintf("%s:%d: %s", e.File, e.Line, e.Cause) }

// Read returns a file's bytes.
func Read(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var data bytes.Buffer
	if info, err := file.Stat(); err == nil {
		data.Grow(int(min(info.Size(), MaxSize+1)) + bytes.MinRead)
	}
	_, err = data.ReadFrom(io.LimitReader(file, MaxSize+1))
	if data.Len() > MaxSize {
		return nil, fmt.Errorf("%s: a file may have at most %d MiB", path, MaxSize>>20)
	}
	return data.Bytes(), err
}

// decoration is a terminal's colours, and Markdown's fences.
var decoration = regexp.MustCompile("\x1b\\[[0-9;?]*[A-Za-z]|(?m:^```\\w*$)")

// Normalize returns text in UTF-8 with plain spaces and line ends, however it was saved.
func Normalize(data []byte) []byte {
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
		if bytes.Contains(data, []byte(swap[0])) { // else it would be copied for nothing
			data = bytes.ReplaceAll(data, []byte(swap[0]), []byte(swap[1]))
		}
	}
	if bytes.Contains(data, []byte("\x1b[")) || bytes.Contains(data, []byte("```")) {
		data = decoration.ReplaceAll(data, nil)
	}
	return bytes.TrimSuffix(data, []byte("\x1a")) // the DOS end-of-file mark
}

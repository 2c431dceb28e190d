// Package textfile reads the text files that people write, such as fabric files and
// partitions.conf, however an editor or a terminal has saved them. Read returns a file's bytes,
// and Normalize makes plain UTF-8 of them. It has no state and needs no lock.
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

// MaxSize is the size in bytes of the largest file that Read accepts.
const MaxSize = 64 << 20

// Error is a mistake on one line of a file.
type Error struct {
	File  string
	Line  int
	Cause string
}

// Error spells the mistake as compilers do: FILE:LINE: CAUSE.
func (e *Error) Error() string { return fmt.Sprintf("%s:%d: %s", e.File, e.Line, e.Cause) }

// Read returns a file's bytes, or an error if there are more than MaxSize.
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

// decoration matches a terminal's escape sequences, such as colours, and Markdown's code fences.
var decoration = regexp.MustCompile("\x1b\\[[0-9;?]*[A-Za-z]|(?m:^```\\w*$)")

// Normalize returns text in UTF-8 with plain spaces and line ends, however it was saved.
func Normalize(data []byte) []byte {
	// Without a byte-order mark, UTF-16 shows by the zero byte of its first character.
	fallback := unicode.UTF8
	switch {
	case len(data) > 1 && data[0] != 0 && data[1] == 0:
		fallback = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case len(data) > 1 && data[0] == 0 && data[1] != 0:
		fallback = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	case !utf8.Valid(data):
		fallback = charmap.Windows1252
	}
	decoder := unicode.BOMOverride(fallback.NewDecoder())
	if text, _, err := transform.Bytes(decoder, data); err == nil {
		data = text
	}
	data = replaceAll(data, "\r\n", "\n")
	data = replaceAll(data, "\r", "\n")
	data = replaceAll(data, "\u00a0", " ") // the no-break space
	if bytes.Contains(data, []byte("\x1b[")) || bytes.Contains(data, []byte("```")) {
		data = decoration.ReplaceAll(data, nil)
	}
	return bytes.TrimSuffix(data, []byte("\x1a")) // the DOS end-of-file mark
}

// replaceAll is bytes.ReplaceAll, but does not copy a text in which there is nothing to replace.
func replaceAll(data []byte, old, with string) []byte {
	if !bytes.Contains(data, []byte(old)) {
		return data
	}
	return bytes.ReplaceAll(data, []byte(old), []byte(with))
}

//go:build linux

package fanout

import (
	"bufio"
	"bytes"
	"cmp"
	"io"
	"sync"
)

// MaxLine is the number of bytes after which a line is broken.
const MaxLine = 1 << 20

// output is where all jobs' lines go. One lock covers both streams, since they may be one file.
type output struct {
	mu             sync.Mutex
	stdout, stderr io.Writer
	err            error // of the first write that has failed
}

// copyLines writes each line of a stream whole, after a label. It ends a last line that has no end.
func (o *output) copyLines(to io.Writer, label string, from io.Reader) {
	lines := bufio.NewScanner(from)
	lines.Buffer(nil, MaxLine+1)
	lines.Split(splitLines)
	var line []byte
	for lines.Scan() {
		line = append(line[:0], label...)
		line = append(line, ": "...)
		line = append(line, lines.Bytes()...)
		o.write(to, append(line, '\n'))
	}
}

func (o *output) write(to io.Writer, line []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	_, err := to.Write(line)
	o.err = cmp.Or(o.err, err)
}

// splitLines is like bufio.ScanLines, but keeps carriage returns and breaks long lines.
func splitLines(data []byte, atEOF bool) (advance int, line []byte, _ error) {
	switch end := bytes.IndexByte(data, '\n'); {
	case end >= 0:
		return end + 1, data[:end], nil
	case len(data) > MaxLine:
		return MaxLine, data[:MaxLine], nil
	case atEOF && len(data) > 0:
		return len(data), data, nil
	}
	return 0, nil, nil
}

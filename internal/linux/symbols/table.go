//go:build linux

package symbols

import "github.com/verbena-ib/verbena/internal/sanitizer"

// Table reads and caches the symbols of programs and libraries. The zero value is ready, and it may be
// used from any goroutine.
type Table struct{}

func (t *Table) frames(at site) []sanitizer.Frame {
	return []sanitizer.Frame{{Module: at.file.path, Offset: at.offset}}
}

//go:build linux

package symbols

import (
	"cmp"
	"slices"
	"sync"

	"github.com/verbena-ib/verbena/internal/sanitizer"
)

// maxModules bounds the files that a Table keeps, since a lasting fabric sees many builds of a program.
const maxModules = 64

// Table reads and caches the symbols of programs and libraries. The zero value is ready, and it may be
// used from any goroutine.
type Table struct {
	debugRoot string // stands in for /usr/lib/debug, if it is set

	mu     sync.Mutex
	recent []*tableEntry // under mu; the latest to be used comes last
}

// tableEntry has a lock of its own, so that reading a large library holds up no other file's names.
type tableEntry struct {
	file mappedFile

	mu     sync.Mutex
	module *module // under mu; nil until the file has been read
}

// frames returns the calls at a site, innermost first: more than one where functions are inlined.
func (t *Table) frames(at site) []sanitizer.Frame {
	frames := []sanitizer.Frame{{Offset: at.offset}}
	if at.file.version != (version{}) {
		frames = t.entry(at.file).frames(at.offset, cmp.Or(t.debugRoot, "/usr/lib/debug"))
	}
	for i := range frames {
		frames[i].Module = at.file.path
	}
	return frames
}

func (t *Table) entry(file mappedFile) *tableEntry {
	t.mu.Lock()
	defer t.mu.Unlock()
	entry := &tableEntry{file: file}
	if i := slices.IndexFunc(t.recent, func(e *tableEntry) bool { return e.file == file }); i >= 0 {
		entry = t.recent[i]
		t.recent = slices.Delete(t.recent, i, i+1)
	}
	if len(t.recent) == maxModules {
		t.recent = slices.Delete(t.recent, 0, 1)
	}
	t.recent = append(t.recent, entry)
	return entry
}

func (e *tableEntry) frames(offset uint64, debugRoot string) []sanitizer.Frame {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.module == nil {
		e.module = loadModule(e.file, debugRoot)
	}
	if e.module == nil {
		return []sanitizer.Frame{{Offset: offset}}
	}
	return e.module.frames(offset)
}

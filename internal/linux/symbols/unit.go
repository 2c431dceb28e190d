//go:build linux

package symbols

import (
	"debug/dwarf"
	"errors"
	"io"
	"path/filepath"

	"github.com/verbena-ib/verbena/internal/sanitizer"
)

// unit is a DWARF compilation unit.
type unit struct {
	entry     *dwarf.Entry
	loaded    bool
	functions spans[*function] // those that are not inlined
	lines     spans[position]
}

// position is a line of source code. The zero value is an unknown one.
type position struct {
	file *dwarf.LineFile
	line int
}

// function is a function's code, or one inlined copy of it.
type function struct {
	entry   dwarf.Offset
	inlined []*function // the calls that are inlined directly into it

	// Of an inlined copy:
	ranges [][2]uint64
	call   position
}

// inlinedAt returns the call inlined into f that holds an address, or nil.
func (f *function) inlinedAt(address uint64) *function {
	for _, inner := range f.inlined {
		for _, r := range inner.ranges {
			if r[0] <= address && address < r[1] {
				return inner
			}
		}
	}
	return nil
}

func (u *unit) frame(name string, at position) sanitizer.Frame {
	if at.file == nil || at.line <= 0 { // line 0 marks code that belongs to no one line
		return sanitizer.Frame{Function: name}
	}
	path := at.file.Name
	// debug/dwarf leaves DWARF 5's paths relative to the compiler's directory.
	dir, _ := u.entry.Val(dwarf.AttrCompDir).(string)
	if filepath.IsAbs(dir) && !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	return sanitizer.Frame{Function: name, File: path, Line: at.line}
}

// load reads the unit's lines and functions, once. It keeps neither if one is damaged, since a line
// without the inlined calls around it would be shown in the wrong function.
func (u *unit) load(d *debugInfo) {
	if u.loaded {
		return
	}
	u.loaded = true
	lines, files, err := d.readLines(u.entry)
	if err != nil {
		return
	}
	functions, err := d.readFunctions(u.entry, files)
	if err != nil {
		return
	}
	u.lines = lines
	u.functions = functions
}

// readLines runs a unit's line program. It also returns the files, by their numbers.
func (d *debugInfo) readLines(unit *dwarf.Entry) (spans[position], []*dwarf.LineFile, error) {
	start, ok := unit.Val(dwarf.AttrStmtList).(int64)
	if !ok {
		return nil, nil, nil
	}
	if start < 0 || start > int64(len(d.line)) || !lineTablesFit(d.line[start:], d.order) {
		return nil, nil, errors.New("the header of the line program is damaged")
	}
	reader, err := d.data.LineReader(unit)
	if err != nil || reader == nil {
		return nil, nil, err
	}
	var lines spans[position]
	previous := dwarf.LineEntry{EndSequence: true}
	discarded := false
	for {
		var row dwarf.LineEntry
		err := reader.Next(&row)
		switch {
		case errors.Is(err, io.EOF):
			lines.sort()
			return lines, reader.Files(), nil
		case err != nil:
			return nil, nil, err
		case previous.EndSequence:
			discarded = row.Address < d.codeStart
		case !discarded:
			lines.add(previous.Address, row.Address, position{file: previous.File, line: previous.Line})
		}
		previous = row
	}
}

// readFunctions walks a unit's tree of entries.
func (d *debugInfo) readFunctions(unit *dwarf.Entry, files []*dwarf.LineFile) (spans[*function], error) {
	reader := d.data.Reader()
	reader.Seek(unit.Offset)
	if _, err := reader.Next(); err != nil || !unit.Children {
		return nil, err
	}
	var functions spans[*function]
	enclosing := []*function{nil} // for each entry whose children are being read, its function
	for len(enclosing) > 0 {
		entry, err := reader.Next()
		if err != nil {
			return nil, err
		}
		if entry == nil || isUnit(entry) {
			return nil, io.ErrUnexpectedEOF
		}
		current := enclosing[len(enclosing)-1]
		switch {
		case entry.Tag == 0: // the end of some children
			enclosing = enclosing[:len(enclosing)-1]
		case entry.Tag == dwarf.TagSubprogram:
			current = &function{entry: entry.Offset}
			for _, r := range d.ranges(entry) {
				functions.add(r[0], r[1], current)
			}
		case entry.Tag == dwarf.TagInlinedSubroutine && current != nil:
			inner := &function{entry: entry.Offset, ranges: d.ranges(entry), call: callOf(entry, files)}
			current.inlined = append(current.inlined, inner)
			current = inner
		}
		if entry.Children {
			enclosing = append(enclosing, current)
		}
	}
	if !atUnitEnd(reader) {
		return nil, errors.New("the tree of entries ends before its unit")
	}
	functions.sort()
	return functions, nil
}

// atUnitEnd reports whether only padding is left of a unit. debug/dwarf reads an unterminated number
// as endless null entries, which close the tree early.
func atUnitEnd(reader *dwarf.Reader) bool {
	const maxPadding = 16
	for range maxPadding {
		entry, err := reader.Next()
		switch {
		case err != nil:
			return false
		case entry == nil:
			return true
		case entry.Tag != 0:
			return isUnit(entry)
		}
	}
	return false
}

// callOf returns where an inlined function is called.
func callOf(entry *dwarf.Entry, files []*dwarf.LineFile) position {
	file, ok := entry.Val(dwarf.AttrCallFile).(int64)
	if !ok || file < 0 || file >= int64(len(files)) {
		return position{}
	}
	line, _ := entry.Val(dwarf.AttrCallLine).(int64)
	return position{file: files[file], line: int(line)}
}

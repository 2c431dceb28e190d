//go:build linux

package symbols

import (
	"debug/dwarf"
	"debug/elf"
	"encoding/binary"
	"math"
	"slices"

	"github.com/verbena-ib/verbena/internal/sanitizer"
)

// debugInfo is a module's DWARF. Only the ranges of its compilation units are read at once. A unit's
// functions and lines are read when an address first lies in it.
type debugInfo struct {
	data  *dwarf.Data
	line  []byte // .debug_line
	order binary.ByteOrder
	units spans[*unit]
	// codeStart is the lowest address of any code. The linker leaves in the DWARF of the functions
	// that it discards, at about address 0, from where their ranges can reach into real code.
	codeStart uint64
}

// readDebugInfo returns nil if a file has no DWARF that can be read. Unlike elf.File.DWARF it leaves
// the large sections about variables and macros unread.
func readDebugInfo(file *elf.File) *debugInfo {
	section := func(name string) []byte {
		if data := sectionData(file, ".debug_"+name); data != nil {
			return data
		}
		return sectionData(file, ".zdebug_"+name)
	}
	info := section("info")
	line := section("line")
	data, err := dwarf.New(section("abbrev"), nil, nil, info, line, nil, section("ranges"), section("str"))
	if err != nil {
		return nil
	}
	for _, name := range []string{"addr", "line_str", "rnglists", "str_offsets"} {
		if err := data.AddSection(".debug_"+name, section(name)); err != nil {
			return nil
		}
	}
	d := &debugInfo{data: data, line: line, order: data.Reader().ByteOrder(), codeStart: math.MaxUint64}
	for _, s := range file.Sections {
		if s.Flags&elf.SHF_EXECINSTR != 0 {
			d.codeStart = min(d.codeStart, s.Addr)
		}
	}
	reader := data.Reader()
	for _, offset := range unitOffsets(info, d.order) {
		reader.Seek(offset)
		entry, err := reader.Next()
		if err != nil || entry == nil || !isUnit(entry) {
			continue
		}
		u := &unit{entry: entry}
		for _, r := range d.ranges(entry) {
			d.units.add(r[0], r[1], u)
		}
	}
	d.units.sort()
	return d
}

func isUnit(entry *dwarf.Entry) bool {
	switch entry.Tag {
	case dwarf.TagCompileUnit, dwarf.TagPartialUnit, dwarf.TagTypeUnit, dwarf.TagSkeletonUnit:
		return true
	}
	return false
}

// ranges returns the addresses of those parts of an entry's code that the linker has kept.
func (d *debugInfo) ranges(entry *dwarf.Entry) [][2]uint64 {
	ranges, err := d.data.Ranges(entry)
	if err != nil {
		return nil
	}
	return slices.DeleteFunc(ranges, func(r [2]uint64) bool { return r[0] < d.codeStart })
}

// frames returns the calls at an address, innermost first, with their names still mangled. There is at
// least one, which is empty if nothing is known.
func (d *debugInfo) frames(address uint64) []sanitizer.Frame {
	u, ok := d.units.find(address)
	if !ok {
		return []sanitizer.Frame{{}}
	}
	u.load(d)
	// Each function is at the line where it calls the next one, and the last is at the address's line.
	var frames []sanitizer.Frame
	current, _ := u.functions.find(address)
	for current != nil {
		inner := current.inlinedAt(address)
		if inner == nil {
			break
		}
		frames = append(frames, u.frame(d.name(current), inner.call))
		current = inner
	}
	at, _ := u.lines.find(address)
	frames = append(frames, u.frame(d.name(current), at))
	slices.Reverse(frames)
	return frames
}

// name returns a function's mangled name, or else its plain one, or "". Either may be in the entry that
// the function is an instance or the definition of.
func (d *debugInfo) name(f *function) string {
	const (
		maxReferences   = 8      // damaged entries may refer to each other
		mipsLinkageName = 0x2007 // DW_AT_MIPS_linkage_name, which compilers use before DWARF 4
	)
	if f == nil {
		return ""
	}
	var plain string
	reader := d.data.Reader()
	offset := f.entry
	for range maxReferences {
		reader.Seek(offset)
		entry, err := reader.Next()
		if err != nil || entry == nil {
			break
		}
		for _, attr := range []dwarf.Attr{dwarf.AttrLinkageName, mipsLinkageName} {
			if name, _ := entry.Val(attr).(string); mangled(name) {
				return name
			}
		}
		if plain == "" {
			plain, _ = entry.Val(dwarf.AttrName).(string)
		}
		next, ok := entry.Val(dwarf.AttrAbstractOrigin).(dwarf.Offset)
		if !ok {
			next, ok = entry.Val(dwarf.AttrSpecification).(dwarf.Offset)
		}
		if !ok {
			break
		}
		offset = next
	}
	return plain
}

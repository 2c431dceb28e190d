//go:build linux

package symbols

import (
	"debug/elf"
	"io"

	"github.com/verbena-ib/verbena/internal/sanitizer"
)

// module is what an ELF file says about its code. It keeps no file open. Its addresses are the link-time
// ones, as addr2line takes them.
type module struct {
	segments []elf.ProgHeader // the executable ones
	symbols  spans[string]
	debug    *debugInfo // or nil
}

// loadModule reads a file, and returns nil if its path no longer leads to the version that was mapped.
func loadModule(mapped mappedFile, debugRoot string) *module {
	file, err := openRegular(mapped.path)
	if err != nil {
		return nil
	}
	defer file.Close()
	if !mapped.is(file) {
		return nil
	}
	m := readModule(file, debugSearch{root: debugRoot, module: mapped.path})
	if !mapped.is(file) { // it has been written to meanwhile
		return nil
	}
	return m
}

// readModule reads as much as it can of a file that may be damaged.
func readModule(r io.ReaderAt, search debugSearch) *module {
	m := new(module)
	survive(func() {
		file, err := elf.NewFile(r)
		if err != nil {
			return
		}
		for _, p := range file.Progs {
			if p.Type == elf.PT_LOAD && p.Flags&elf.PF_X != 0 {
				m.segments = append(m.segments, p.ProgHeader)
			}
		}
		m.symbols = readSymbols(file)
		m.debug = readDebugInfo(file)
		if m.debug != nil {
			return
		}
		separate, closer := search.open(file)
		if separate == nil {
			return
		}
		defer closer.Close()
		m.symbols = readSymbols(file, separate)
		m.debug = readDebugInfo(separate)
	})
	return m
}

// survive runs f, and ends only f if it panics. debug/elf and debug/dwarf may do so on damaged files.
func survive(f func()) {
	defer func() { _ = recover() }()
	f()
}

// frames returns the calls at an offset in the file, innermost first. There is at least one.
func (m *module) frames(offset uint64) []sanitizer.Frame {
	address, ok := m.address(offset)
	if !ok {
		return []sanitizer.Frame{{Offset: offset}}
	}
	frames := []sanitizer.Frame{{}}
	if m.debug != nil {
		survive(func() { frames = m.debug.frames(address) })
	}
	if symbol, ok := m.symbols.find(address); ok {
		outermost := &frames[len(frames)-1]
		outermost.Function = betterName(outermost.Function, symbol)
	}
	for i := range frames {
		frames[i].Function = readable(frames[i].Function)
		frames[i].Offset = address
	}
	return frames
}

// address returns the link-time address of the code at an offset in the file.
func (m *module) address(offset uint64) (address uint64, ok bool) {
	for _, s := range m.segments {
		if offset >= s.Off && offset-s.Off < s.Filesz {
			return s.Vaddr + (offset - s.Off), true
		}
	}
	return 0, false
}

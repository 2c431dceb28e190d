//go:build linux

package symbols

import (
	"cmp"
	"debug/elf"
	"slices"
	"strings"

	"github.com/ianlancetaylor/demangle"
)

// readSymbols returns the functions in some files' .symtab and .dynsym, with their names still mangled.
func readSymbols(files ...*elf.File) spans[string] {
	var all []elf.Symbol
	for _, file := range files {
		// A table that is missing or damaged adds nothing.
		static, _ := file.Symbols()
		dynamic, _ := file.DynamicSymbols()
		all = slices.Concat(all, static, dynamic)
	}
	var functions spans[string]
	for _, s := range all {
		if elf.ST_TYPE(s.Info) == elf.STT_FUNC && s.Section != elf.SHN_UNDEF {
			name, _, _ := strings.Cut(s.Name, "@") // without its version
			functions.add(s.Value, s.Value+s.Size, name)
		}
	}
	// Of a function's aliases, such as __munmap and munmap, the plainest comes last and counts.
	slices.SortFunc(functions, func(a, b span[string]) int {
		return cmp.Or(
			cmp.Compare(a.start, b.start),
			cmp.Compare(underscores(b.value), underscores(a.value)),
			cmp.Compare(len(b.value), len(a.value)),
			cmp.Compare(b.value, a.value),
		)
	})
	return functions
}

// underscores counts those at the start of a name.
func underscores(name string) int { return len(name) - len(strings.TrimLeft(name, "_")) }

// mangled reports whether a name has the prefix of the Itanium C++ ABI or of Rust's v0 scheme.
func mangled(name string) bool { return strings.HasPrefix(name, "_Z") || strings.HasPrefix(name, "_R") }

// betterName chooses between a function's name in DWARF and its symbol.
func betterName(debug, symbol string) string {
	switch {
	case debug == "":
		return symbol
	case mangled(debug):
		return debug
	case mangled(symbol): // gcc's DWARF has only the unqualified name of a local C++ function
		return symbol
	case underscores(symbol) < underscores(debug): // libc's has internal names, such as __GI_munmap
		return symbol
	}
	return debug
}

// readable demangles a C++ or Rust name, without its parameters. Any other name stays as it is.
func readable(name string) string {
	const maxLengthLog2 = 12 // a short name can expand exponentially
	survive(func() { name = demangle.Filter(name, demangle.NoParams, demangle.MaxLength(maxLengthLog2)) })
	return name
}

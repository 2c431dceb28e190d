//go:build linux

package symbols

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"encoding/hex"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"strings"
)

// debugSearch finds a module's separate debug file, in the places where gdb looks.
type debugSearch struct {
	root   string // such as /usr/lib/debug
	module string // the module's path
}

// open returns the debug file that was made from the same build as a module, or nil.
func (s debugSearch) open(module *elf.File) (*elf.File, io.Closer) {
	if id := buildID(module); len(id) > 2 {
		path := filepath.Join(s.root, ".build-id", id[:2], id[2:]+".debug")
		sameID := func(_ *os.File, debug *elf.File) bool { return buildID(debug) == id }
		if debug, closer := openELF(path, sameID); debug != nil {
			return debug, closer
		}
	}
	name, want, ok := parseDebugLink(sectionData(module, ".gnu_debuglink"), module.ByteOrder)
	if !ok {
		return nil, nil
	}
	sameCRC := func(file *os.File, _ *elf.File) bool {
		sum := crc32.NewIEEE()
		_, err := io.Copy(sum, file)
		return err == nil && sum.Sum32() == want
	}
	beside := filepath.Dir(s.module)
	for _, dir := range []string{beside, filepath.Join(beside, ".debug"), filepath.Join(s.root, beside)} {
		if debug, closer := openELF(filepath.Join(dir, name), sameCRC); debug != nil {
			return debug, closer
		}
	}
	return nil, nil
}

// openELF returns the ELF file at a path if it matches, and otherwise nil.
func openELF(path string, matches func(*os.File, *elf.File) bool) (*elf.File, io.Closer) {
	file, err := openRegular(path)
	if err != nil {
		return nil, nil
	}
	parsed, err := elf.NewFile(file)
	if err != nil || !matches(file, parsed) {
		file.Close()
		return nil, nil
	}
	return parsed, file
}

// sectionData returns nil for a section that is missing or cannot be read.
func sectionData(file *elf.File, name string) []byte {
	section := file.Section(name)
	if section == nil {
		return nil
	}
	data, err := section.Data()
	if err != nil {
		return nil
	}
	return data
}

// buildID returns a file's build id in hexadecimal, or "".
func buildID(file *elf.File) string {
	return hex.EncodeToString(parseBuildID(sectionData(file, ".note.gnu.build-id"), file.ByteOrder))
}

// parseBuildID reads a note: the sizes of its owner's name and of the id, its type, the name, and the id.
func parseBuildID(note []byte, order binary.ByteOrder) []byte {
	const (
		headerSize = 12
		owner      = "GNU\x00"
		noteType   = 3 // NT_GNU_BUILD_ID
	)
	if len(note) < headerSize {
		return nil
	}
	if order.Uint32(note) != uint32(len(owner)) || order.Uint32(note[8:]) != noteType {
		return nil
	}
	size := order.Uint32(note[4:])
	id, ok := bytes.CutPrefix(note[headerSize:], []byte(owner))
	if !ok || uint64(size) > uint64(len(id)) {
		return nil
	}
	return id[:size]
}

// parseDebugLink reads .gnu_debuglink: a base name, a NUL, padding to four bytes, and the file's CRC.
func parseDebugLink(link []byte, order binary.ByteOrder) (name string, crc uint32, ok bool) {
	name, _, _ = strings.Cut(string(link), "\x00")
	crcAt := (len(name) + 4) &^ 3
	if name == "" || strings.Contains(name, "/") || len(link) < crcAt+4 {
		return "", 0, false
	}
	return name, order.Uint32(link[crcAt:]), true
}

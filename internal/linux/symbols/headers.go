//go:build linux

package symbols

import (
	"bytes"
	"debug/dwarf"
	"encoding/binary"
)

// This file reads the two kinds of header with which debug/dwarf can run out of memory or of stack if
// they are damaged. Neither failure can be recovered from.

// cursor reads DWARF's encodings. A read beyond the end gives zero and sets failed.
type cursor struct {
	rest       []byte
	order      binary.ByteOrder
	offsetSize uint64 // 4, or 8 in 64-bit DWARF
	failed     bool
}

func (c *cursor) take(n uint64) []byte {
	if n > uint64(len(c.rest)) {
		c.rest = nil
		c.failed = true
		return nil
	}
	taken := c.rest[:n]
	c.rest = c.rest[n:]
	return taken
}

// fixed reads a number of 1, 2, 4 or 8 bytes.
func (c *cursor) fixed(size uint64) uint64 {
	switch b := c.take(size); len(b) {
	case 1:
		return uint64(b[0])
	case 2:
		return uint64(c.order.Uint16(b))
	case 4:
		return uint64(c.order.Uint32(b))
	case 8:
		return c.order.Uint64(b)
	}
	return 0
}

func (c *cursor) uleb128() uint64 {
	value, size := binary.Uvarint(c.rest)
	if size <= 0 {
		c.failed = true
		return 0
	}
	c.rest = c.rest[size:]
	return value
}

// unit reads an initial length (DWARF 5, 7.4), and returns a cursor over the bytes that it counts.
func (c *cursor) unit() *cursor {
	offsetSize := uint64(4)
	length := c.fixed(offsetSize)
	if length == 0xffffffff {
		offsetSize = 8
		length = c.fixed(offsetSize)
	}
	return &cursor{rest: c.take(length), order: c.order, offsetSize: offsetSize}
}

// unitOffsets returns where the first entry of each compilation unit is in .debug_info (DWARF 5,
// 7.5.1). dwarf.Reader.SkipChildren would find them too, but it recurses as deep as entries nest.
func unitOffsets(info []byte, order binary.ByteOrder) []dwarf.Offset {
	const (
		compile  = 1 // DW_UT_compile
		skeleton = 4 // DW_UT_skeleton
	)
	var offsets []dwarf.Offset
	section := cursor{rest: info, order: order}
	for len(section.rest) > 0 {
		header := section.unit()
		unitType := uint64(compile)
		if version := header.fixed(2); version >= 5 {
			unitType = header.fixed(1)
		}
		header.take(1 + header.offsetSize) // address_size, debug_abbrev_offset
		if unitType == skeleton {
			header.take(8) // dwo_id
		}
		hasCode := unitType == compile || unitType == skeleton
		if hasCode && len(header.rest) > 0 {
			offsets = append(offsets, dwarf.Offset(len(info)-len(section.rest)-len(header.rest)))
		}
	}
	return offsets
}

// lineTablesFit reports whether the header of a line program (DWARF 5, 6.2.4) has as many directories
// and files as it counts. debug/dwarf allocates by those counts without checking them.
func lineTablesFit(program []byte, order binary.ByteOrder) bool {
	section := cursor{rest: program, order: order}
	header := section.unit()
	if version := header.fixed(2); version < 5 { // its tables have terminators instead
		return !header.failed
	}
	header.take(2 + header.offsetSize + 5) // from address_size to line_range
	opcodeBase := header.fixed(1)
	header.take(max(opcodeBase, 1) - 1) // standard_opcode_lengths
	header.skipLineTable()              // directories
	header.skipLineTable()              // file_names
	return !header.failed
}

// skipLineTable skips an entry format, a count, and that many entries.
func (c *cursor) skipLineTable() {
	forms := make([]uint64, c.fixed(1))
	for i := range forms {
		c.uleb128() // the content type
		forms[i] = c.uleb128()
	}
	count := c.uleb128()
	if count > uint64(len(c.rest)) {
		c.failed = true
	}
	for ; count > 0 && !c.failed; count-- {
		for _, form := range forms {
			c.skipValue(form)
		}
	}
}

// skipValue skips a value in one of the forms that compilers use in line tables, and fails for others.
func (c *cursor) skipValue(form uint64) {
	switch form {
	case 0x08: // DW_FORM_string
		text, _, _ := bytes.Cut(c.rest, []byte{0})
		c.take(uint64(len(text)) + 1)
	case 0x0e, 0x1d, 0x1f: // DW_FORM_strp, DW_FORM_strp_sup, DW_FORM_line_strp
		c.take(c.offsetSize)
	case 0x0f: // DW_FORM_udata
		c.uleb128()
	case 0x0b: // DW_FORM_data1
		c.take(1)
	case 0x05: // DW_FORM_data2
		c.take(2)
	case 0x06: // DW_FORM_data4
		c.take(4)
	case 0x07: // DW_FORM_data8
		c.take(8)
	case 0x1e: // DW_FORM_data16
		c.take(16)
	default:
		c.failed = true
	}
}

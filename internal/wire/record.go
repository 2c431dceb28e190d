package wire

import "encoding/binary"

// Record is a MAD attribute or header with a fixed layout.
//
// Its layout method lists the fields in the order of the specification's table, each with its
// width in bits. That one list serves to encode the record, to decode it, to measure it, and to
// find the bits that a component mask selects. Each call of field, flag, bytes, number or reserved
// is one component, so reserved fields must be split exactly as the specification splits them.
type Record interface {
	layout(c *coder)
}

// ComponentMask is an SA component mask (IBA 15.2.1.3), which says which fields of a query's record
// must match. Bit n stands for the record's nth field, reserved ones included.
type ComponentMask uint64

// Has reports whether the mask has all of the given components.
func (m ComponentMask) Has(all ComponentMask) bool { return m&all == all }

type codingMode uint8

const (
	measuring codingMode = iota // for Size
	packing                     // for Pack
	unpacking                   // for Unpack
	selecting                   // for Selection
)

// coder walks the fields of a record, whose bits are numbered from the most
// significant one of the first byte.
type coder struct {
	mode   codingMode
	buf    []byte
	offset int           // of the next field, in bits
	chosen ComponentMask // of the fields still to come
}

// Pack writes a record over the start of b, which must have room for it.
func Pack(b []byte, r Record) { r.layout(&coder{mode: packing, buf: b}) }

// Unpack reads a record from the start of b, which must hold all of it.
func Unpack[T any, P interface {
	*T
	Record
}](b []byte) (record T) {
	P(&record).layout(&coder{mode: unpacking, buf: b})
	return record
}

// Size returns the length of a record in bytes.
func Size(r Record) int {
	var c coder
	r.layout(&c)
	return c.offset / 8
}

// Selection returns a bit mask as long as the record, in which the chosen components are all ones.
func Selection(r Record, chosen ComponentMask) []byte {
	c := coder{mode: selecting, buf: make([]byte, Size(r)), chosen: chosen}
	r.layout(&c)
	return c.buf
}

type unsigned interface {
	~uint8 | ~uint16 | ~uint32 | ~uint64
}

// field codes an integer field. One that is not of whole bytes may have up to 57 bits.
func field[T unsigned](c *coder, v *T, bits int) {
	n := c.number(uint64(*v), bits)
	if c.mode == unpacking {
		*v = T(n)
	}
}

// number codes the next field. It returns the field's value when unpacking, and otherwise v.
func (c *coder) number(v uint64, bits int) uint64 {
	first, end := c.offset/8, (c.offset+bits+7)/8
	shift := end*8 - c.offset - bits
	ones := ^uint64(0) >> (64 - bits)
	chosen := c.chosen&1 != 0
	c.offset += bits
	c.chosen >>= 1
	if c.mode == measuring || c.mode == selecting && !chosen {
		return v
	}
	var word uint64
	if end >= 8 { // the bytes before the field's own are masked off, or not stored
		word = binary.BigEndian.Uint64(c.buf[end-8 : end])
	} else {
		for _, b := range c.buf[first:end] {
			word = word<<8 | uint64(b)
		}
	}
	switch c.mode {
	case unpacking:
		return word >> shift & ones
	case selecting:
		word |= ones << shift
	default:
		word = word&^(ones<<shift) | v&ones<<shift
	}
	for i := end - 1; i >= first; i-- {
		c.buf[i] = byte(word)
		word >>= 8
	}
	return v
}

// flag codes a field of one bit.
func (c *coder) flag(v *bool) {
	var bit uint64
	if *v {
		bit = 1
	}
	bit = c.number(bit, 1)
	if c.mode == unpacking {
		*v = bit != 0
	}
}

// reserved codes a field that is sent as zeros, and that no component mask can select.
func (c *coder) reserved(bits int) {
	c.chosen &^= 1
	c.number(0, bits)
}

// splitField codes a 64-bit field that counts as two components.
func splitField[T ~uint64](c *coder, v *T) {
	high := c.number(uint64(*v)>>32, 32)
	low := c.number(uint64(uint32(*v)), 32)
	if c.mode == unpacking {
		*v = T(high<<32 | low)
	}
}

// bytes codes a field of whole bytes.
func (c *coder) bytes(v []byte) {
	at := c.offset / 8
	switch {
	case c.mode == packing:
		copy(c.buf[at:at+len(v)], v)
	case c.mode == unpacking:
		copy(v, c.buf[at:at+len(v)])
	case c.mode == selecting && c.chosen&1 != 0:
		for i := range v {
			c.buf[at+i] = 0xff
		}
	}
	c.offset += 8 * len(v)
	c.chosen >>= 1
}

// Block is the 64 bytes of an SMP's attribute. Tables are read and written a block at a time.
type Block [64]byte

func (b *Block) layout(c *coder) { c.bytes(b[:]) }

// Word returns entry i of a table of 16-bit entries.
func (b *Block) Word(i int) uint16 { return binary.BigEndian.Uint16(b[2*i:]) }

// SetWord sets entry i of a table of 16-bit entries.
func (b *Block) SetWord(i int, v uint16) { binary.BigEndian.PutUint16(b[2*i:], v) }

package wire

import "encoding/binary"

// Record is an attribute with a fixed layout. One list of its fields serves to
// encode it, to decode it, and to find the bits that a component mask chooses.
type Record interface {
	layout(c *coder)
}

// Components chooses among a record's fields, reserved ones included, by their
// order (IBA 15.2.1.3).
type Components uint64

// Has reports whether all of the given components are chosen.
func (m Components) Has(all Components) bool { return m&all == all }

type codingMode uint8

const (
	measuring codingMode = iota
	packing
	unpacking
	selecting
)

// coder walks the fields of a record, whose bits are numbered from the most
// significant one of the first byte.
type coder struct {
	mode   codingMode
	buf      []byte
	offset     int
	chosen Components // of the fields still to come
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

// Selection returns bytes as long as the record, in which the chosen fields are all ones.
func Selection(r Record, chosen Components) []byte {
	c := coder{mode: selecting, buf: make([]byte, Size(r)), chosen: chosen}
	r.layout(&c)
	return c.buf
}

type unsigned interface {
	~uint8 | ~uint16 | ~uint32 | ~uint64
}

// field is a number. One that is not of whole bytes may have up to 57 bits.
func field[T unsigned](c *coder, v *T, bits int) {
	if n := c.number(uint64(*v), bits); c.mode == unpacking {
		*v = T(n)
	}
}

func (c *coder) number(v uint64, bits int) uint64 {
	first, end := c.offset/8, (c.offset+bits+7)/8
	shift, ones := end*8-c.offset-bits, ^uint64(0)>>(64-bits)
	chosen := c.chosen&1 != 0
	c.offset, c.chosen = c.offset+bits, c.chosen>>1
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
		c.buf[i], word = byte(word), word>>8
	}
	return v
}

func (c *coder) flag(v *bool) {
	var bit uint64
	if *v {
		bit = 1
	}
	if bit = c.number(bit, 1); c.mode == unpacking {
		*v = bit != 0
	}
}

// reserved is a field that is sent as zeros, and that no mask can choose.
func (c *coder) reserved(bits int) {
	c.chosen &^= 1
	c.number(0, bits)
}

// splitField is a 64-bit number that counts as two components.
func splitField[T ~uint64](c *coder, v *T) {
	if n := c.number(uint64(*v)>>32, 32)<<32 | c.number(uint64(uint32(*v)), 32); c.mode == unpacking {
		*v = T(n)
	}
}

// bytes is a field of whole bytes.
func (c *coder) bytes(v []byte) {
	switch at := c.offset / 8; {
	case c.mode == packing:
		copy(c.buf[at:at+len(v)], v)
	case c.mode == unpacking:
		copy(v, c.buf[at:at+len(v)])
	case c.mode == selecting && c.chosen&1 != 0:
		for i := range v {
			c.buf[at+i] = 0xff
		}
	}
	c.offset, c.chosen = c.offset+8*len(v), c.chosen>>1
}

// Block is 64 bytes of a table, or any attribute of an SMP.
type Block [64]byte

func (b *Block) layout(c *coder) { c.bytes(b[:]) }

// Word returns entry i of a table of 16-bit entries.
func (b *Block) Word(i int) uint16 { return binary.BigEndian.Uint16(b[2*i:]) }

// SetWord sets entry i of a table of 16-bit entries.
func (b *Block) SetWord(i int, v uint16) { binary.BigEndian.PutUint16(b[2*i:], v) }

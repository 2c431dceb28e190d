package wire

import (
	"encoding/binary"
	"hash/crc32"
)

// icrc is the invariant CRC (IBA 7.8.1): Ethernet's CRC-32, with ones in place
// of the fields that switches and routers may change.
func icrc(b []byte, global bool) uint32 {
	var buf [lrhSize + GRHSize + bthSize]byte
	head := buf[:lrhSize+bthSize]
	if global {
		head = buf[:]
	}
	copy(head, b)
	head[0] |= 0xf0 // the virtual lane
	if global {
		const classAndFlowLabel = 0x0fffffff
		binary.BigEndian.PutUint64(head, ^uint64(0)) // the whole LRH, which a router replaces
		grh := head[lrhSize:]
		binary.BigEndian.PutUint32(grh, binary.BigEndian.Uint32(grh)|classAndFlowLabel)
		grh[7] = 0xff // the hop limit
	}
	head[len(head)-bthSize+4] = 0xff // the BTH's reserved byte
	return crc32.Update(crc32.ChecksumIEEE(head), crc32.IEEETable, b[len(head):])
}

// vcrcTable is for the polynomial 0x100b, taken least significant bit first.
var vcrcTable = func() (table [256]uint16) {
	for i := range table {
		crc := uint16(i)
		for range 8 {
			crc = crc>>1 ^ 0xd008*(crc&1)
		}
		table[i] = crc
	}
	return table
}()

// vcrc is the variant CRC (IBA 7.8.2), which covers every byte before it.
func vcrc(b []byte) uint16 {
	crc := uint16(0xffff)
	for _, c := range b {
		crc = crc>>8 ^ vcrcTable[byte(crc)^c]
	}
	return ^crc
}

// appendCRCs completes a packet with its ICRC and VCRC.
func appendCRCs(b []byte, global bool) []byte {
	b = binary.LittleEndian.AppendUint32(b, icrc(b, global))
	return binary.LittleEndian.AppendUint16(b, vcrc(b))
}

// crcsMatch reports whether the ICRC and the VCRC that end a packet are both right.
func crcsMatch(b []byte, global bool) bool {
	vcrcAt := len(b) - vcrcSize
	icrcAt := vcrcAt - icrcSize
	return binary.LittleEndian.Uint16(b[vcrcAt:]) == vcrc(b[:vcrcAt]) &&
		binary.LittleEndian.Uint32(b[icrcAt:]) == icrc(b[:icrcAt], global)
}

package ib

import (
	"fmt"
	"strconv"
	"strings"
)

// PKey is a partition key: 15 bits of partition and a full-membership bit.
type PKey uint16

// DefaultPKey is full membership of the default partition.
const DefaultPKey PKey = 0xffff

const fullMember PKey = 0x8000

// Full returns the key of a full member of the partition.
func (k PKey) Full() PKey { return k | fullMember }

// Partition returns the key without its membership bit. Zero means no partition.
func (k PKey) Partition() PKey { return k &^ fullMember }

// Admits reports whether holders of the two keys may talk: they share a
// partition, and one at least is a full member.
func (k PKey) Admits(other PKey) bool {
	return k.Partition() != 0 && k.Partition() == other.Partition() && (k|other)&fullMember != 0
}

func (k PKey) String() string { return fmt.Sprintf("0x%04x", uint16(k)) }

// MarshalText implements encoding.TextMarshaler.
func (k PKey) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (k *PKey) UnmarshalText(text []byte) error {
	v, err := strconv.ParseUint(string(text), 0, 16)
	*k = PKey(v)
	return err
}

// ParsePKey reads a key, in hexadecimal with 0x or else in decimal.
func ParsePKey(s string) (PKey, error) {
	digits, hex := strings.CutPrefix(strings.ToLower(strings.TrimSpace(s)), "0x")
	v, err := strconv.ParseUint(digits, map[bool]int{true: 16, false: 10}[hex], 16)
	if err != nil || PKey(v).Partition() == 0 || !hex && digits[0] == '0' {
		return 0, fmt.Errorf("%q is not a P_Key such as 0x8001: those are 0x0001 to 0x7fff, with or without the bit 0x8000", s)
	}
	return PKey(v), nil
}

// QKey guards a datagram queue pair.
type QKey uint32

// GSIQKey is the well-known Q_Key of QP1.
const GSIQKey QKey = 0x80010000

// IPoIBQKey is the key that subnet managers give the broadcast group.
const IPoIBQKey QKey = 0x0b1b

// Controlled reports whether the key's high bit is set. In a work request that
// means "use the queue pair's own key".
func (k QKey) Controlled() bool { return k>>31 != 0 }

func (k QKey) String() string { return fmt.Sprintf("%#x", uint32(k)) }

// MKey guards a port's management agent, or a subnet manager.
type MKey uint64

package ib

import (
	"fmt"
	"strconv"
	"strings"
)

// PKey is a partition key (P_Key): a 15-bit partition number, and a high bit that is set for a
// full member and clear for a limited one.
type PKey uint16

// DefaultPKey is the P_Key of a full member of the default partition.
const DefaultPKey PKey = 0xffff

const fullMember PKey = 0x8000

// Full returns the key of a full member of the partition.
func (k PKey) Full() PKey { return k | fullMember }

// Partition returns the key without its membership bit. Zero means no partition.
func (k PKey) Partition() PKey { return k &^ fullMember }

// Admits reports whether ports with the two keys may communicate: they are in the same partition,
// and at least one is a full member.
func (k PKey) Admits(other PKey) bool {
	return k.Partition() != 0 && k.Partition() == other.Partition() && (k|other)&fullMember != 0
}

// String spells the key as sysfs does.
func (k PKey) String() string { return fmt.Sprintf("0x%04x", uint16(k)) }

// MarshalText implements encoding.TextMarshaler.
func (k PKey) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (k *PKey) UnmarshalText(text []byte) error {
	v, err := strconv.ParseUint(string(text), 0, 16)
	*k = PKey(v)
	return err
}

// ParsePKey reads a P_Key, in hexadecimal with 0x or else in decimal. It refuses partition 0, and
// a decimal number with a leading zero, which could have been meant as hexadecimal or octal.
func ParsePKey(s string) (PKey, error) {
	digits, isHex := strings.CutPrefix(strings.ToLower(strings.TrimSpace(s)), "0x")
	base := 10
	if isHex {
		base = 16
	}
	v, err := strconv.ParseUint(digits, base, 16)
	ambiguous := !isHex && strings.HasPrefix(digits, "0")
	if err != nil || PKey(v).Partition() == 0 || ambiguous {
		return 0, fmt.Errorf("%q is not a P_Key such as 0x8001: "+
			"those are 0x0001 to 0x7fff, with or without the bit 0x8000", s)
	}
	return PKey(v), nil
}

// QKey is a queue key (Q_Key). A UD queue pair accepts only datagrams that carry its Q_Key.
type QKey uint32

// GSIQKey is the well-known Q_Key of QP1.
const GSIQKey QKey = 0x80010000

// IPoIBQKey is the Q_Key that subnet managers give the IPoIB broadcast group.
const IPoIBQKey QKey = 0x0b1b

// Controlled reports whether the key's high bit is set. In a work request that
// means "use the queue pair's own key".
func (k QKey) Controlled() bool { return k>>31 != 0 }

// String spells the key in hexadecimal.
func (k QKey) String() string { return fmt.Sprintf("%#x", uint32(k)) }

// MKey is a management key: the M_Key that protects a port's subnet management agent, or the
// SM_Key by which subnet managers authenticate each other.
type MKey uint64

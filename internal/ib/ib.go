// Package ib holds InfiniBand's value types. Numeric values are those of the
// InfiniBand Architecture Specification, volume 1.
package ib

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// LID is a port's address within its subnet.
type LID uint16

// The ranges of LIDs. LID 0 is never assigned.
const (
	MaxUnicastLID     LID = 0xbfff
	FirstMulticastLID LID = 0xc000
	PermissiveLID     LID = 0xffff
)

// IsMulticast reports whether the LID names a group.
func (l LID) IsMulticast() bool { return l >= FirstMulticastLID && l != PermissiveLID }

// LMC is the number of low LID bits that choose among a port's paths.
type LMC uint8

// Mask returns the path bits.
func (m LMC) Mask() LID { return 1<<m - 1 }

// SL is a service level.
type SL uint8

// MaxSL is the highest service level.
const MaxSL SL = 15

// PortNum numbers a node's ports from 1. Port 0 is a switch's management port.
type PortNum uint8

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

// MKey guards a port's management agent, or a subnet manager.
type MKey uint64

// ServiceID names a service on a port.
type ServiceID uint64

// Timeout is a time of 4.096 µs, doubled up to 31 times.
type Timeout uint8

// Duration decodes the time.
func (t Timeout) Duration() time.Duration { return 4096 * time.Nanosecond << (t & 31) }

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

// QPN is a 24-bit queue pair number.
type QPN uint32

// The queue pair numbers with fixed meanings.
const (
	QP0          QPN = 0
	QP1          QPN = 1
	MulticastQPN QPN = 0xffffff
)

func (n QPN) String() string { return fmt.Sprintf("%#x", uint32(n)) }

// Key is a memory key, local or remote: a 24-bit index and an 8-bit tag.
type Key uint32

// Index returns the part of the key that the adapter owns.
func (k Key) Index() uint32 { return uint32(k >> 8) }

func (k Key) String() string { return fmt.Sprintf("%#x", uint32(k)) }

// Addr is an address in some address space or memory region.
type Addr uint64

func (a Addr) String() string { return fmt.Sprintf("%#x", uint64(a)) }

// Immediate is the four bytes of immediate data, in the order sent.
type Immediate [4]byte

// PSN is a 24-bit packet sequence number, which wraps.
type PSN uint32

// MaxPSN is the highest PSN, and so the mask of all of them.
const MaxPSN PSN = 1<<24 - 1

// Add returns the PSN n packets later, or earlier if n is negative.
func (p PSN) Add(n int) PSN { return (p + PSN(n)) & MaxPSN }

// Sub returns how far p is ahead of q, by the shorter way round.
func (p PSN) Sub(q PSN) int { return int(int32((p-q)<<8) >> 8) }

// Since returns how many packets after q comes p, which must not be behind it.
func (p PSN) Since(q PSN) int { return int((p - q) & MaxPSN) }

// MTU is a path MTU, in its three-bit encoding.
type MTU uint8

// The path MTUs.
const (
	MTU256 MTU = iota + 1
	MTU512
	MTU1024
	MTU2048
	MTU4096
)

// Valid reports whether m encodes an MTU.
func (m MTU) Valid() bool { return m >= MTU256 && m <= MTU4096 }

// Bytes returns the largest payload of one packet.
func (m MTU) Bytes() int { return 128 << m }

// Packets returns how many packets carry a message of n bytes.
func (m MTU) Packets(n int) int { return max(1, (n+m.Bytes()-1)>>(7+m)) }

package abi

import (
	"encoding/binary"
	"reflect"
	"unsafe"
)

// bytesOf returns a structure's own memory if that is also its encoding, as it is when Go has added
// no padding. Otherwise it returns nil.
func bytesOf[T any](v *T) []byte {
	size := unsafe.Sizeof(*v)
	if reflect.TypeFor[T]().Kind() != reflect.Struct || binary.Size(v) != int(size) {
		return nil
	}
	return unsafe.Slice((*byte)(unsafe.Pointer(v)), size)
}

// Decode reads a value of a fixed-size type from the start of b. If b is too short, as an older
// program's structure is, the missing bytes count as zeros.
func Decode[T any](b []byte) (v T) {
	if own := bytesOf(&v); own != nil {
		copy(own, b)
		return v
	}
	whole := make([]byte, binary.Size(&v))
	copy(whole, b)
	if _, err := binary.Decode(whole, binary.NativeEndian, &v); err != nil {
		panic(err) // the type is not of fixed size
	}
	return v
}

// Encode returns the bytes of a value of a fixed-size type.
func Encode[T any](v T) []byte {
	if own := bytesOf(&v); own != nil {
		return own
	}
	b, err := binary.Append(nil, binary.NativeEndian, v)
	if err != nil {
		panic(err) // the type is not of fixed size
	}
	return b
}

// Flag returns 1 for true and 0 for false.
func Flag(set bool) uint8 {
	if set {
		return 1
	}
	return 0
}

// Big16 is a __be16: a 16-bit number in network byte order.
type Big16 [2]byte

// Big32 is a __be32: a 32-bit number in network byte order.
type Big32 [4]byte

// ToBig16 puts a number in network byte order.
func ToBig16[T ~uint16](v T) Big16 { return Big16{byte(v >> 8), byte(v)} }

// ToBig32 puts a number in network byte order.
func ToBig32[T ~uint32](v T) Big32 {
	return Big32{byte(v >> 24), byte(v >> 16), byte(v >> 8), byte(v)}
}

// Value returns the number in the machine's byte order.
func (b Big16) Value() uint16 { return binary.BigEndian.Uint16(b[:]) }

// Value returns the number in the machine's byte order.
func (b Big32) Value() uint32 { return binary.BigEndian.Uint32(b[:]) }

package abi

import (
	"encoding/binary"
	"reflect"
	"unsafe"
)

// bytesOf returns a structure's own memory if it has no padding, and so is its encoding.
func bytesOf[T any](v *T) []byte {
	if size := unsafe.Sizeof(*v); reflect.TypeFor[T]().Kind() == reflect.Struct && binary.Size(v) == int(size) {
		return unsafe.Slice((*byte)(unsafe.Pointer(v)), size)
	}
	return nil
}

// Decode reads one of the structures. What b lacks of it counts as zeros.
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

// Encode returns the bytes of one of the structures.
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

// Flag returns a truth value as a byte.
func Flag(set bool) uint8 {
	if set {
		return 1
	}
	return 0
}

// Big16 is a __be16.
type Big16 [2]byte

// Big32 is a __be32.
type Big32 [4]byte

// ToBig16 encodes a number.
func ToBig16[T ~uint16](v T) Big16 { return Big16{byte(v >> 8), byte(v)} }

// ToBig32 encodes a number.
func ToBig32[T ~uint32](v T) Big32 { return Big32{byte(v >> 24), byte(v >> 16), byte(v >> 8), byte(v)} }

// Value decodes the number.
func (b Big16) Value() uint16 { return binary.BigEndian.Uint16(b[:]) }

// Value decodes the number.
func (b Big32) Value() uint32 { return binary.BigEndian.Uint32(b[:]) }

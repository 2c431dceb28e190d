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

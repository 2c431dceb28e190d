package abi

import "encoding/binary"

// Encode returns the bytes of one of the structures.
func Encode[T any](v T) []byte {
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

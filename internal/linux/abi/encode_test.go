package abi

import (
	"bytes"
	"encoding/binary"
	"testing"
)

// checkRoundTrip requires Decode to agree with encoding/binary on b, padded with zeros, and
// Encode to give the same bytes back.
func checkRoundTrip[T comparable](t *testing.T, b []byte) {
	t.Helper()
	var want T
	padded := make([]byte, binary.Size(want))
	copy(padded, b)
	if _, err := binary.Decode(padded, binary.NativeEndian, &want); err != nil {
		t.Fatal(err)
	}
	got := Decode[T](b)
	if got != want {
		t.Errorf("%x decodes as %+v, want %+v", b, got, want)
	}
	if encoded := Encode(got); !bytes.Equal(encoded, padded) {
		t.Errorf("%+v encodes as %x, want %x", got, encoded, padded)
	}
}

func FuzzDecode(f *testing.F) {
	const text = "any bytes, and more of them than any of the types has"
	for length := range len(text) {
		f.Add([]byte(text[:length]))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		checkRoundTrip[IoctlHeader](t, b) // its memory is its encoding
		checkRoundTrip[MADRegReq](t, b)   // Go pads it, and C does not
		checkRoundTrip[Handle](t, b)      // it is not a structure
	})
}

func TestNetworkByteOrder(t *testing.T) {
	if b := ToBig16(uint16(0x0102)); b != (Big16{1, 2}) || b.Value() != 0x0102 {
		t.Errorf("0x0102 is %v, and then %#x", b, b.Value())
	}
	if b := ToBig32(uint32(0x01020304)); b != (Big32{1, 2, 3, 4}) || b.Value() != 0x01020304 {
		t.Errorf("0x01020304 is %v, and then %#x", b, b.Value())
	}
}

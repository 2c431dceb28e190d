package verbs_test

import (
	"bytes"
	"encoding"
	"encoding/hex"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/verbena-ib/verbena/verbs"
)

// These encodings are promised for good.
const (
	goldenEndpoint = "56424531 0102 1000 00030405 00060708 fe80000000000000 0002c90300a1b2c3"
	goldenRemote   = "56425231 0a0b0c0d 0102030405060708"
)

func sampleEndpoint() verbs.Endpoint {
	gid := netip.MustParseAddr("fe80::2:c903:a1:b2c3").As16()
	return verbs.Endpoint{LID: 0x0102, GID: gid, QP: 0x030405, PSN: 0x060708, MTU: 4096}
}

func sampleRemote() verbs.Remote { return verbs.Remote{Addr: 0x0102030405060708, Key: 0x0a0b0c0d} }

func unhex(text string) []byte { return must(hex.DecodeString(strings.ReplaceAll(text, " ", ""))) }

type encodable interface {
	comparable
	encoding.BinaryMarshaler
	encoding.BinaryAppender
}

type decodable[T any] interface {
	*T
	encoding.BinaryUnmarshaler
}

func checkGolden[T encodable, P decodable[T]](t *testing.T, value T, golden []byte, size int) {
	t.Helper()
	if got := must(value.MarshalBinary()); !bytes.Equal(got, golden) || len(got) != size {
		t.Errorf("%+v is encoded as %x, and not as %x of %d bytes", value, got, golden, size)
	}
	if got := must(value.AppendBinary([]byte("before"))); string(got) != "before"+string(golden) {
		t.Errorf("appending gives %x", got)
	}
	var decoded T
	if err := P(&decoded).UnmarshalBinary(golden); err != nil || decoded != value {
		t.Errorf("%x is decoded as %+v, %v", golden, decoded, err)
	}
}

func TestEncodingsAreFixed(t *testing.T) {
	checkGolden(t, sampleEndpoint(), unhex(goldenEndpoint), verbs.EndpointSize)
	checkGolden(t, sampleRemote(), unhex(goldenRemote), verbs.RemoteSize)
	checkGolden(t, verbs.Endpoint{}, append([]byte("VBE1"), make([]byte, 28)...), verbs.EndpointSize)
}

func TestBadEncodingsAreRefusedAndChangeNothing(t *testing.T) {
	good := unhex(goldenEndpoint)
	withByte := func(offset int, value byte) []byte {
		changed := slices.Clone(good)
		changed[offset] = value
		return changed
	}
	for words, data := range map[string][]byte{
		"has 0 bytes, and the encoding has exactly 32": nil,
		"has 31 bytes": good[:31],
		"has 33 bytes": append(slices.Clone(good), 0),
		`starts with "VBR1", and the encoding with "VBE1"`: unhex(goldenRemote),
		`starts with "VBE2"`:           withByte(3, '2'),
		"not 4097":                     withByte(7, 1),
		"QP number 0x1030405 has more": withByte(8, 1),
		"PSN 0x1060708 has more":       withByte(12, 1),
	} {
		e := verbs.Endpoint{LID: 9}
		want(t, e.UnmarshalBinary(data), syscall.EINVAL, words)
		if e != (verbs.Endpoint{LID: 9}) {
			t.Errorf("%x has left %+v", data, e)
		}
	}
	for words, data := range map[string][]byte{
		"has 15 bytes":       unhex(goldenRemote)[:15],
		"has 17 bytes":       unhex(goldenRemote + "00"),
		`starts with "VBE1"`: good,
	} {
		r := verbs.Remote{Key: 9}
		want(t, r.UnmarshalBinary(data), syscall.EINVAL, words)
		if r != (verbs.Remote{Key: 9}) {
			t.Errorf("%x has left %+v", data, r)
		}
	}
}

func TestAnEndpointThatCannotBeDecodedIsNotEncoded(t *testing.T) {
	for words, e := range map[string]verbs.Endpoint{
		"QP number": {QP: 1 << 24},
		"PSN":       {PSN: 1 << 24},
		"not 66560": {MTU: 1<<16 + 1024},
	} {
		b, err := e.AppendBinary([]byte("before"))
		want(t, err, syscall.EINVAL, words)
		if string(b) != "before" {
			t.Errorf("%+v has left %q", e, b)
		}
	}
}

// checkCanonical checks that data, if it can be decoded, is the only encoding of its value.
func checkCanonical[T encodable, P decodable[T]](t *testing.T, data []byte) {
	var value T
	if err := P(&value).UnmarshalBinary(data); err != nil {
		want(t, err, syscall.EINVAL, "")
		return
	}
	if again, err := value.MarshalBinary(); err != nil || !bytes.Equal(again, data) {
		t.Errorf("%x is decoded as %+v, which is encoded as %x, %v", data, value, again, err)
	}
}

func FuzzEncodings(f *testing.F) {
	f.Add(unhex(goldenEndpoint))
	f.Add(unhex(goldenRemote))
	f.Fuzz(func(t *testing.T, data []byte) {
		checkCanonical[verbs.Endpoint](t, data)
		checkCanonical[verbs.Remote](t, data)
	})
}

package wire

import (
	"bytes"
	"encoding/hex"
	"errors"
	"testing"

	"github.com/verbena-ib/verbena/internal/ib"
)

func writeWithImmediate() Headers {
	return Headers{
		LRH: LRH{SL: 1, DLID: 0x0203, SLID: 0x0405},
		BTH: BTH{
			Transport: RC, Op: WriteOnlyImm, Solicited: true, AckRequest: true,
			PKey: 0xffff, DestQP: 0x060708, PSN: 0x090a0b,
		},
		Addr:      0x1112131415161718,
		RKey:      0x21222324,
		DMALength: 2,
		Imm:       ib.Immediate{0x31, 0x32, 0x33, 0x34},
	}
}

func TestLayout(t *testing.T) {
	h := writeWithImmediate()
	b := h.Encode([]byte("hi"))
	const want = "00120203000c0405" + // LRH
		"0ba0ffff0006070880090a0b" + // BTH
		"11121314151617182122232400000002" + // RETH
		"31323334" + // ImmDt
		"68690000" // payload and padding
	if got := hex.EncodeToString(b[:len(b)-icrcSize-vcrcSize]); got != want {
		t.Errorf("encoded\n%s, want\n%s", got, want)
	}
}

func TestEveryFlippedBitIsNoticed(t *testing.T) {
	h := writeWithImmediate()
	for _, h.Global = range []bool{false, true} {
		b := h.Encode([]byte("payload"))
		for i := range 8 * len(b) {
			b[i/8] ^= 1 << (i % 8)
			if _, _, err := Decode(b); !errors.Is(err, ErrCRC) {
				t.Fatalf("bit %d flipped: %v, want ErrCRC", i, err)
			}
			b[i/8] ^= 1 << (i % 8)
		}
	}
}

func TestICRCIgnoresTheVirtualLane(t *testing.T) {
	h := writeWithImmediate()
	a := h.Encode(nil)
	h.VL = 3
	b := h.Encode(nil)
	i := len(a) - icrcSize - vcrcSize
	if !bytes.Equal(a[i:i+icrcSize], b[i:i+icrcSize]) || bytes.Equal(a[i:], b[i:]) {
		t.Errorf("CRCs %x and %x: want the same ICRC and another VCRC", a[i:], b[i:])
	}
}

// FuzzPacket appends the right CRCs to its input, so that mutations get past them.
func FuzzPacket(f *testing.F) {
	h := writeWithImmediate()
	for _, h.Transport = range []Transport{RC, UC, UD} {
		for h.Op = 0; h.Op < 32; h.Op++ {
			h.Global = !h.Global
			if h.Transport.Carries(h.Op) {
				b := h.Encode(nil)
				if _, _, err := Decode(b); err != nil {
					f.Fatalf("%v operation %d: %v", h.Transport, h.Op, err)
				}
				f.Add(b[:len(b)-icrcSize-vcrcSize])
			}
		}
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		if len(b) >= lrhSize+GRHSize+bthSize || len(b) >= lrhSize+bthSize && b[1]&3 != nextIsGRH {
			b = appendCRCs(bytes.Clone(b), b[1]&3 == nextIsGRH)
		}
		h, payload, err := Decode(b)
		if err != nil {
			return
		}
		again, payloadAgain, err := Decode(h.Encode(payload))
		if err != nil || again != h || !bytes.Equal(payload, payloadAgain) {
			t.Errorf("%+v came back as %+v, %v", h, again, err)
		}
	})
}

// checkRoundTrip checks that a record, once read from any bytes, comes back as it was written.
func checkRoundTrip[T comparable, P interface {
	*T
	Record
}](t *testing.T, size int, b []byte) {
	record := Unpack[T, P](b)
	out := make([]byte, MADSize)
	Pack(out, P(&record))
	again := Unpack[T, P](out)
	if got := Size(P(&record)); again != record || got != size {
		t.Errorf("%T %+v came back as %+v, in %d bytes", record, record, again, got)
	}
}

func FuzzAttributes(f *testing.F) {
	f.Add(bytes.Repeat([]byte{0x5a}, MADSize))
	f.Add(bytes.Repeat([]byte{0xff}, MADSize))
	f.Add([]byte{0x81, 0, 0, 2, 1, 1, 9, 9, 0, 0, 0, 0, 7, 7, 7, 7, 7, 7})
	f.Fuzz(func(t *testing.T, b []byte) {
		b = append(bytes.Clone(b), make([]byte, MADSize)...)
		checkRoundTrip[ClassPortInfo](t, 72, b)
		checkRoundTrip[NodeInfo](t, 40, b)
		checkRoundTrip[SwitchInfo](t, 20, b)
		checkRoundTrip[PortInfo](t, 64, b)
		checkRoundTrip[SMInfo](t, 21, b)
		checkRoundTrip[InformInfo](t, 36, b)
		checkRoundTrip[RMPP](t, 12, b)
		checkRoundTrip[NodeRecord](t, 108, b)
		checkRoundTrip[PortInfoRecord](t, 68, b)
		checkRoundTrip[PathRecord](t, 64, b)
		checkRoundTrip[MCMemberRecord](t, 52, b)
		checkRoundTrip[ServiceRecord](t, 176, b)
		checkRoundTrip[MultiPathRecord](t, 24, b)
		checkRoundTrip[SLToVLRecord](t, 16, b)
		checkRoundTrip[ArbitrationRecord](t, 72, b)
		checkRoundTrip[PortCounters](t, 44, b)
		checkRoundTrip[PortCountersExtended](t, 176, b)
		checkRoundTrip[DataSL](t, 68, b)
		checkRoundTrip[SamplesControl](t, 3, b)
		checkRoundTrip[SLToVLTable](t, 8, b)
		checkRoundTrip[ArbitrationBlock](t, 64, b)
		checkRoundTrip[Report](t, 80, b)
	})
}

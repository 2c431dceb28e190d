package wire

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/verbena-ib/verbena/internal/ib"
)

func datagramFramings() []framing {
	return slices.DeleteFunc(framings(), func(f framing) bool { return f.typ != ib.RoCEv2 })
}

func TestADatagramIsTheEndOfItsFrame(t *testing.T) {
	for _, f := range datagramFramings() {
		h, payload := f.write(), []byte("hello")
		got := new(Framer).Append(nil, &h, payload, Envelope{SourcePort: h.sourcePort()})
		want := frameOf(h, payload)[EthernetHeaderSize+f.routing:]
		if !bytes.Equal(got, want) || len(got) != h.DatagramSize(len(payload)) {
			t.Errorf("%s: got %x, want %x", f.name, got, want)
		}
	}
}

func TestDatagramsAreTakenWithAnyIdentification(t *testing.T) {
	for _, f := range datagramFramings() {
		for _, length := range []int{0, 5, 1024, 4096} {
			for _, identification := range []uint16{0, 1, 63, 0x100, 0xbeef, 0xffff} {
				h, payload := f.write(), bytes.Repeat([]byte{7}, length)
				envelope := Envelope{SourcePort: 50000, Identification: identification}
				datagram := new(Framer).Append(nil, &h, payload, envelope)
				got, gotPayload, err := new(Framer).Decode(h.GRH, 50000, datagram)
				if err != nil || got != h || !bytes.Equal(gotPayload, payload) {
					t.Errorf("%s, %d bytes, identification %d: %+v, %v", f.name, length, identification, got, err)
				}
			}
		}
	}
}

func TestDamagedDatagramsAreRefused(t *testing.T) {
	const congestionBits = 4 // the byte of the BTH that routers may change
	for _, f := range datagramFramings() {
		h := f.write()
		datagram := new(Framer).Append(nil, &h, []byte("hello"), Envelope{SourcePort: 50000, Identification: 3})
		for bit := range 8 * len(datagram) {
			damaged := slices.Clone(datagram)
			damaged[bit/8] ^= 1 << (bit % 8)
			_, _, err := new(Framer).Decode(h.GRH, 50000, damaged)
			if bit/8 != congestionBits && !errors.Is(err, ErrCRC) {
				t.Errorf("%s, with bit %d flipped: %v", f.name, bit, err)
			}
		}
		h.SGID[15]++
		if _, _, err := new(Framer).Decode(h.GRH, 50000, datagram); !errors.Is(err, ErrCRC) {
			t.Errorf("%s, from another address: %v", f.name, err)
		}
	}
}

func TestJoinUndoesPart(t *testing.T) {
	for _, only := range []Operation{SendOnly, SendOnlyImm, SendOnlyInv, WriteOnly, WriteOnlyImm, ReadResponseOnly} {
		first, middle, last := only.Part(true, false), only.Part(false, false), only.Part(false, true)
		for _, c := range [][3]Operation{
			{first, middle, first}, {first, last, only}, {middle, middle, middle}, {middle, last, last},
		} {
			if got, ok := c[0].Join(c[1]); !ok || got != c[2] {
				t.Errorf("%v and %v give %v, %v; want %v", c[0], c[1], got, ok, c[2])
			}
		}
	}
	for _, c := range [][2]Operation{
		{SendFirst, WriteMiddle}, {SendLast, SendMiddle}, {SendFirst, SendOnly}, {SendFirst, Acknowledge},
		{ReadRequest, SendLast}, {SendFirst, 0x1f}, {0x1f, SendMiddle},
	} {
		if got, ok := c[0].Join(c[1]); ok {
			t.Errorf("%v and %v give %v", c[0], c[1], got)
		}
	}
}

func FuzzDecodeDatagram(f *testing.F) {
	h := datagramFramings()[0].write()
	datagram := new(Framer).Append(nil, &h, []byte("hello"), Envelope{})
	f.Add(datagram[:len(datagram)-icrcSize])
	f.Fuzz(func(t *testing.T, transport []byte) {
		_, _, _ = new(Framer).Decode(h.GRH, 0, transport) // nearly always for its ICRC
		if len(transport) < bthSize {
			return
		}
		sealed := new(Framer).AppendICRC(slices.Clone(transport), 0, &h, Envelope{})
		got, payload, err := new(Framer).Decode(h.GRH, 0, sealed)
		if err != nil {
			return
		}
		again, same, err := new(Framer).Decode(h.GRH, 0, new(Framer).Append(nil, &got, payload, Envelope{}))
		if err != nil || again != got || !bytes.Equal(same, payload) {
			t.Errorf("%+v becomes %+v, %v", got, again, err)
		}
	})
}

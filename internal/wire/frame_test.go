package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"net/netip"
	"slices"
	"testing"

	"github.com/verbena-ib/verbena/internal/ib"
)

// framing is a way to put a packet on Ethernet.
type framing struct {
	name      string
	typ       ib.GIDType
	from, to  string
	etherType uint16
	routing   int // the bytes between the Ethernet header and the BTH
	hopLimit  int // the offset of that field among those
}

func framings() []framing {
	return []framing{
		{"v1", ib.RoCEv1, "fe80::1", "fe80::2", 0x8915, 40, 7},
		{"v1 with IPv4 GIDs", ib.RoCEv1, "10.0.0.1", "10.0.0.2", 0x8915, 40, 7},
		{"v2 over IPv4", ib.RoCEv2, "10.0.0.1", "10.0.0.2", 0x0800, 28, 8},
		{"v2 over IPv6", ib.RoCEv2, "fd00::1", "fd00::2", 0x86dd, 48, 7},
	}
}

// write returns the headers of an RDMA write.
func (f framing) write() Headers {
	return Headers{
		RoCE:   f.typ,
		Global: true,
		GRH: GRH{
			TrafficClass: 0x68,
			HopLimit:     64,
			SGID:         ib.GIDOf(netip.MustParseAddr(f.from)),
			DGID:         ib.GIDOf(netip.MustParseAddr(f.to)),
		},
		BTH:  BTH{Transport: RC, Op: WriteOnly, PKey: ib.DefaultPKey, DestQP: 0x123456, PSN: 7},
		Addr: 0x1000, RKey: 0x2200, DMALength: 5,
	}
}

func frameOf(h Headers, payload []byte) []byte {
	return h.EncodeFrame(ib.MAC{2, 0, 0, 0, 0, 1}, ib.MAC{2, 0, 0, 0, 0, 2}, payload)
}

func TestFramesSurviveARoundTrip(t *testing.T) {
	const reth = 16
	for _, f := range framings() {
		for _, size := range []int{0, 1, 2, 3, 4, 4096} {
			payload := bytes.Repeat([]byte{0xa5}, size)
			frame := frameOf(f.write(), payload)
			length := EthernetHeaderSize + f.routing + bthSize + reth + Padded(size) + icrcSize
			if len(frame) != length || binary.BigEndian.Uint16(frame[12:]) != f.etherType {
				t.Errorf("%s: %d bytes make a frame of %d, which starts %x", f.name, size, len(frame), frame[:14])
			}
			// Ethernet may pad a frame.
			h, got, err := DecodeFrame(append(frame, 0, 0))
			if err != nil || h != f.write() || !bytes.Equal(got, payload) {
				t.Errorf("%s: %d bytes come back as %d, with %+v, %v", f.name, size, len(got), h, err)
			}
		}
	}
}

func TestTheICRCOverIPv4MasksTheVariantFields(t *testing.T) {
	frame := frameOf(framings()[2].write(), []byte("hello"))
	end := len(frame) - icrcSize
	masked := slices.Clone(frame[EthernetHeaderSize:end])
	// The type of service, the time to live, the checksums of IP and UDP, and the BTH's fifth byte.
	for _, i := range []int{1, 8, 10, 11, 26, 27, 32} {
		masked[i] = 0xff
	}
	want := crc32.ChecksumIEEE(append(bytes.Repeat([]byte{0xff}, lrhSize), masked...))
	if got := binary.LittleEndian.Uint32(frame[end:]); got != want {
		t.Errorf("the ICRC is %#x, want %#x", got, want)
	}
}

func TestRoutersMayChangeAFrame(t *testing.T) {
	for _, f := range framings() {
		routed := f.write()
		routed.HopLimit--
		routed.TrafficClass |= 3 // congestion experienced
		before := frameOf(f.write(), nil)
		after := frameOf(routed, nil)
		end := len(before) - icrcSize
		if after[EthernetHeaderSize+f.hopLimit] != 63 || !bytes.Equal(before[end:], after[end:]) {
			t.Errorf("%s: the frame\n%x\nbecomes\n%x", f.name, before, after)
		}
	}
}

func TestDamagedFramesAreRefused(t *testing.T) {
	for _, f := range framings() {
		frame := frameOf(f.write(), []byte("hello"))
		for length := range frame {
			if _, _, err := DecodeFrame(frame[:length]); err == nil {
				t.Errorf("%s: the first %d of %d bytes are taken", f.name, length, len(frame))
			}
		}
		bthAt := EthernetHeaderSize + f.routing
		for i := bthAt; i < len(frame); i++ {
			damaged := slices.Clone(frame)
			damaged[i] ^= 0x10
			isVariant := i == bthAt+4
			if _, _, err := DecodeFrame(damaged); errors.Is(err, ErrCRC) == isVariant {
				t.Errorf("%s: damage to byte %d gives %v", f.name, i, err)
			}
		}
	}
}

func TestOtherFramesAreNotRoCE(t *testing.T) {
	for name, offset := range map[string]int{
		"EtherType": 13, "IP protocol": 23, "IP checksum": 24, "UDP port": 37,
	} {
		frame := frameOf(framings()[2].write(), nil)
		frame[offset]++
		if _, _, err := DecodeFrame(frame); !errors.Is(err, ErrNotRoCE) {
			t.Errorf("another %s gives %v", name, err)
		}
	}
}

// Whatever decodes must encode to a frame that says the same. The ICRC is repaired, so that the
// fuzzer gets past it.
func FuzzDecodeFrame(f *testing.F) {
	for _, framing := range framings() {
		f.Add(frameOf(framing.write(), []byte("hello")))
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		h, payload, err := DecodeFrame(frame)
		if errors.Is(err, ErrCRC) {
			frame = slices.Clone(frame)
			end := len(frame) - icrcSize
			bthAt := EthernetHeaderSize + h.routingSize()
			icrc := new(Framer).icrc(&h, frame[EthernetHeaderSize:bthAt], frame[bthAt:end])
			binary.LittleEndian.PutUint32(frame[end:], icrc)
			h, payload, err = DecodeFrame(frame)
		}
		if err != nil {
			return
		}
		again, samePayload, err := DecodeFrame(frameOf(h, payload))
		if err != nil || again != h || !bytes.Equal(payload, samePayload) {
			t.Errorf("%+v comes back as %+v, %v", h, again, err)
		}
	})
}

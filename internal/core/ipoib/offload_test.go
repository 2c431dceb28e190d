package ipoib_test

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"

	"github.com/verbena-ib/verbena/internal/cluster"
	. "github.com/verbena-ib/verbena/internal/core/ipoib"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
)

const tcpChecksumOffset = 16

// message describes a TCP packet. gopacket encodes it, and so is the reference for the tests.
type message struct {
	src, dst  netip.Addr
	id        uint16
	ipOptions bool // IPv4 options, or an IPv6 extension header
	tcp       layers.TCP
	payload   []byte
}

func randomBytes(r *rand.Rand, n int) []byte {
	b := make([]byte, n)
	for i := range b {
		b[i] = byte(r.Uint32())
	}
	return b
}

// randomMessage returns plain data, whose IDs and sequence numbers often wrap, and a segment size.
func randomMessage(r *rand.Rand) (m message, size int) {
	addressSize := []int{4, 16}[r.IntN(2)]
	m.src, _ = netip.AddrFromSlice(randomBytes(r, addressSize))
	m.dst, _ = netip.AddrFromSlice(randomBytes(r, addressSize))
	m.id = -uint16(r.IntN(40))
	m.ipOptions = m.src.Is4() && r.IntN(2) == 0
	m.tcp = layers.TCP{SrcPort: 1, DstPort: 2, Seq: -r.Uint32N(40000), Ack: r.Uint32(), ACK: true}
	m.tcp.PSH = r.IntN(2) == 0
	m.tcp.FIN = r.IntN(4) == 0
	m.tcp.ECE = r.IntN(4) == 0
	if r.IntN(2) == 0 {
		m.tcp.Options = []layers.TCPOption{{OptionType: 253, OptionData: randomBytes(r, r.IntN(39))}}
	}
	size = 1 + r.IntN([]int{8, 2000}[r.IntN(2)])
	m.payload = randomBytes(r, 1+r.IntN(32*size))
	return m, size
}

// complete returns the packet with all its checksums, and where its TCP header starts.
func (m message) complete() (packet []byte, tcpStart int) {
	var headers []gopacket.SerializableLayer
	src, dst := m.src.AsSlice(), m.dst.AsSlice()
	if m.src.Is4() {
		ip := &layers.IPv4{Version: 4, Id: m.id, Protocol: layers.IPProtocolTCP, SrcIP: src, DstIP: dst}
		tcpStart = 20
		if m.ipOptions {
			ip.Options = []layers.IPv4Option{{OptionType: 148, OptionLength: 4, OptionData: []byte{0, 0}}}
			tcpStart += 4
		}
		Must(0, m.tcp.SetNetworkLayerForChecksum(ip))
		headers = append(headers, ip)
	} else {
		ip := &layers.IPv6{Version: 6, NextHeader: layers.IPProtocolTCP, SrcIP: src, DstIP: dst}
		tcpStart = 40
		Must(0, m.tcp.SetNetworkLayerForChecksum(ip))
		headers = append(headers, ip)
		if m.ipOptions {
			ip.NextHeader = layers.IPProtocolIPv6Destination
			headers = append(headers, gopacket.Payload{byte(layers.IPProtocolTCP), 0, 1, 4, 7: 0})
			tcpStart += 8
		}
	}
	buffer := gopacket.NewSerializeBuffer()
	options := gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true}
	headers = append(headers, &m.tcp, gopacket.Payload(m.payload))
	Must(0, gopacket.SerializeLayers(buffer, options, headers...))
	return buffer.Bytes(), tcpStart
}

// partial returns the packet as a stack hands it over, with only the sum of the pseudo-header.
func (m message) partial() ([]byte, Checksum) {
	packet, start := m.complete()
	sum := uint32(layers.IPProtocolTCP) + uint32(len(packet)-start)
	sum = gopacket.ComputeChecksum(slices.Concat(m.src.AsSlice(), m.dst.AsSlice()), sum)
	binary.BigEndian.PutUint16(packet[start+tcpChecksumOffset:], ^gopacket.FoldChecksum(sum))
	return packet, Checksum{Start: uint16(start), Offset: tcpChecksumOffset}
}

// split returns the messages that a stack without segmentation offload would send.
func (m message) split(size int) (parts []message) {
	next := m
	for payload := range slices.Chunk(m.payload, size) {
		next.payload = payload
		next.tcp.PSH = false
		next.tcp.FIN = false
		parts = append(parts, next)
		next.id++
		next.tcp.Seq += uint32(len(payload))
		next.tcp.CWR = false
	}
	last := &parts[len(parts)-1]
	last.tcp.PSH = m.tcp.PSH
	last.tcp.FIN = m.tcp.FIN
	return parts
}

func partialPackets(messages []message) (packets [][]byte, sum Checksum) {
	packets = make([][]byte, len(messages))
	for i, m := range messages {
		packets[i], sum = m.partial()
	}
	return packets, sum
}

// segments returns the link's packets, with the large ones cut up again.
func (l *link) segments(sum Checksum) (all [][]byte) {
	for i, packet := range l.packets {
		if size, isLarge := l.sizes[i]; isLarge {
			all = append(all, Segment(packet, sum, size)...)
		} else {
			all = append(all, packet)
		}
	}
	return all
}

func samePackets(a, b [][]byte) bool { return slices.EqualFunc(a, b, bytes.Equal) }

func TestSegmentsAreThoseThatAStackWouldSend(t *testing.T) {
	for seed := range uint64(500) {
		r := rand.New(rand.NewPCG(seed, 0))
		m, size := randomMessage(r)
		m.ipOptions = r.IntN(2) == 0
		m.tcp.CWR = r.IntN(2) == 0
		packet, sum := m.partial()
		got := Segment(packet, sum, size)
		parts := m.split(size)
		if want, _ := partialPackets(parts); !samePackets(got, want) {
			t.Fatalf("seed %d: the segments differ from the reference", seed)
		}
		for i, part := range parts {
			sum.Complete(got[i])
			want, _ := part.complete()
			if field := want[sum.Start+sum.Offset:]; binary.BigEndian.Uint16(field) == 0 {
				binary.BigEndian.PutUint16(field, 0xffff) // the other form of zero
			}
			if !bytes.Equal(got[i], want) {
				t.Fatalf("seed %d: segment %d has a wrong checksum", seed, i)
			}
		}
	}
}

func TestCoalescingUndoesSegmentation(t *testing.T) {
	for seed := range uint64(500) {
		m, size := randomMessage(rand.New(rand.NewPCG(seed, 1)))
		segments, sum := partialPackets(m.split(size))
		var l link
		Coalesce(&l, segments, sum)
		if want, _ := m.partial(); !samePackets(l.packets, [][]byte{want}) {
			t.Fatalf("seed %d: %d segments became %d other packets", seed, len(segments), len(l.packets))
		}
	}
}

func TestCoalescingHidesNothing(t *testing.T) {
	for seed := range uint64(1000) {
		r := rand.New(rand.NewPCG(seed, 2))
		m, size := randomMessage(r)
		m.payload = bytes.Repeat(m.payload, 1+r.IntN(3)) // may exceed the longest IP packet
		packets, sum := partialPackets(m.split(size))
		for n := r.IntN(4); n > 0 && len(packets) > 1; n-- {
			i, j := r.IntN(len(packets)), r.IntN(len(packets))
			switch r.IntN(4) {
			case 0:
				packets = slices.Delete(packets, i, i+1)
			case 1:
				packets[i], packets[j] = packets[j], packets[i]
			case 2:
				packets = slices.Insert(packets, i, bytes.Clone(packets[j]))
			case 3: // another flow, flag, option, window or congestion mark, or a bad header
				packets[i][r.IntN(len(packets[i]))%(int(sum.Start)+24)] ^= 1 << r.IntN(8)
			}
		}
		var l link
		Coalesce(&l, packets, sum)
		if !samePackets(l.segments(sum), packets) {
			t.Fatalf("seed %d: the stack got other segments than were received", seed)
		}
	}
}

func TestOnlyPlainDataIsCoalesced(t *testing.T) {
	for name, change := range map[string]func(*message){
		"SYN":    func(m *message) { m.tcp.SYN = true },
		"RST":    func(m *message) { m.tcp.RST = true },
		"URG":    func(m *message) { m.tcp.URG = true },
		"no ACK": func(m *message) { m.tcp.ACK = false },
	} {
		m, _ := randomMessage(rand.New(rand.NewPCG(0, 3)))
		m.payload = make([]byte, 30)
		change(&m)
		packets, sum := partialPackets(m.split(10))
		var l link
		Coalesce(&l, packets, sum)
		if !samePackets(l.packets, packets) {
			t.Errorf("segments with %s were changed", name)
		}
	}
}

// The smaller size makes more segments than an interface has frames.
func TestLargePacketsCrossTheFabricAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, cluster.Options{})
		from, to := r.find("a/x", 0), r.find("b/x", 0)
		if !r.carries(from, to, 9) {
			t.Fatal("the interfaces carry nothing")
		}
		l := to.Link.(*link)
		m := message{
			src:     from.Link.Addresses()[0].Addr(),
			dst:     to.Link.Addresses()[0].Addr(),
			tcp:     layers.TCP{ACK: true},
			payload: randomBytes(rand.New(rand.NewPCG(0, 4)), 60000),
		}
		packet, sum := m.partial()
		for size, wantCalls := range map[int]int{2000: 1, 100: 10} {
			l.packets = nil
			l.sizes = nil
			r.Net.Do(func() { from.SendLarge(copy(from.Frame().Packet(), packet), sum, size) })
			want, _ := partialPackets(m.split(size))
			if !samePackets(l.segments(sum), want) || len(l.packets) != wantCalls {
				t.Errorf("segments of %d bytes came changed, or in %d calls", size, len(l.packets))
			}
		}

		r.Net.Do(func() { from.SendLarge(copy(from.Frame().Packet(), packet), sum, 0) })
		r.WantCause("segmentation only of well-formed TCP")
	})
}

// FuzzOffloads segments any packet, and coalesces the segments around the packet itself.
func FuzzOffloads(f *testing.F) {
	for seed := range uint64(8) {
		m, _ := randomMessage(rand.New(rand.NewPCG(seed, 5)))
		m.payload = m.payload[:min(len(m.payload), 50)]
		packet, sum := m.partial()
		f.Add(packet, sum.Start, uint8(seed))
	}
	f.Fuzz(func(t *testing.T, packet []byte, start uint16, sizeLessOne uint8) {
		sum := Checksum{Start: start, Offset: tcpChecksumOffset}
		segments := Segment(packet, sum, int(sizeLessOne)+1)
		packets := slices.Concat(segments, [][]byte{packet}, segments)
		var l link
		Coalesce(&l, packets, sum)
		if !samePackets(l.segments(sum), packets) {
			t.Error("the stack got other segments than were received")
		}
	})
}

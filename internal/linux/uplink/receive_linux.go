package uplink

// This file receives packets, which anybody on the network may have written.

import (
	"net/netip"
	"slices"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/mem"
	"github.com/verbena-ib/verbena/internal/wire"
)

// receive takes a batch of messages from a socket. Each may be several datagrams (UDP_GRO).
func (in *inbox) receive(s *socket) {
	const batchSize, messageSize, controlSize = 8, 1 << 16, 256
	for len(in.batch.messages) < batchSize {
		empty := message{data: make([]byte, messageSize), control: make([]byte, controlSize)}
		in.batch.messages = append(in.batch.messages, empty)
	}
	in.takeMessages(in.batch.receive(s.fd))
}

// inbox joins the consecutive packets of a message into a burst, which the adapter stores with one copy.
type inbox struct {
	port    *fabric.Port
	batch   batch
	framer  wire.Framer
	burst   fabric.Packet
	packets int // in burst
	payload []byte
	list    mem.List
	buffer  mem.Buffer
}

func (in *inbox) takeMessages(messages []message) {
	for i := range messages {
		m := &messages[i]
		ip, segment := parseControls(m.control)
		if segment == 0 {
			segment = max(len(m.data), 1)
		}
		for datagram := range slices.Chunk(m.data, segment) {
			in.take(m.peer(), ip, datagram)
		}
	}
	in.deliver()
}

// take adds a datagram to the burst, or to a new one.
func (in *inbox) take(from netip.AddrPort, ip wire.GRH, datagram []byte) {
	ip.SGID = ib.GIDOf(from.Addr())
	h, payload, err := in.framer.Decode(ip, from.Port(), datagram)
	if err != nil {
		in.port.DropDamaged(from.Addr(), err)
		return
	}
	if !in.extend(&h, len(payload)) {
		in.deliver()
		in.burst = fabric.Packet{Headers: h, MTU: ib.MTU4096}
	}
	in.payload = append(in.payload, payload...)
	in.packets++
}

// extend changes the burst's headers to take in one more packet, or reports false if that does not continue it.
func (in *inbox) extend(h *wire.Headers, length int) bool {
	b := &in.burst
	if in.packets == 0 || in.packets == hca.BurstPackets || b.AckRequest {
		return false
	}
	op, follows := b.Op.Join(h.Op)
	if !follows || h.PSN != b.PSN.Add(in.packets) ||
		h.GRH != b.GRH || h.Transport != b.Transport || h.DestQP != b.DestQP || h.PKey != b.PKey {
		return false
	}
	// Every packet but a message's last has the length of the path's MTU.
	mtu := ib.MTU4096
	for mtu > ib.MTU256 && in.packets*mtu.Bytes() > len(in.payload) {
		mtu--
	}
	fits := length == mtu.Bytes() || length > 0 && length < mtu.Bytes() && h.Op.Traits().Has(wire.Ends)
	if !fits || len(in.payload) != in.packets*mtu.Bytes() {
		return false
	}
	b.Op, b.MTU = op, mtu
	b.AckRequest, b.Solicited, b.Imm = h.AckRequest, h.Solicited, h.Imm
	if h.Op.Traits().Has(wire.HasIETH) {
		b.RKey = h.RKey
	}
	return true
}

// deliver hands the burst to the port, if there is one.
func (in *inbox) deliver() {
	if in.packets == 0 {
		return
	}
	in.buffer.B = in.payload
	in.burst.Payload = in.list.Set(mem.Span{Space: &in.buffer, Len: len(in.payload)})
	in.port.ReceiveFromOutside(&in.burst)
	in.packets = 0
	in.payload = in.payload[:0]
}

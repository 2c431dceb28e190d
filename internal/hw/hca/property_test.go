package hca_test

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/mem"
	"github.com/verbena-ib/verbena/internal/testing/seeded"
	"github.com/verbena-ib/verbena/internal/wire"
)

func drawFaults(t *rapid.T, r *rand.Rand) fabric.Impairment {
	chance := func(label string, most int) float64 {
		return float64(rapid.IntRange(0, most).Draw(t, label)) / 100
	}
	return fabric.Impairment{
		Loss: chance("loss", 5), Corrupt: chance("corrupt", 2),
		Duplicate: chance("duplicate", 20), Reorder: chance("reorder", 20),
		Delay: time.Duration(rapid.IntRange(0, 1).Draw(t, "delay")) * 10 * time.Microsecond, Rand: r,
	}
}

// Request i has slot i of each buffer to itself, and each atomic adds one to the same counter.
func TestRCDeliversOnceAndInOrderOverFaultyLinks(t *testing.T) {
	const slot, counter = 8192, bufferSize - 8
	seeded.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			mtu := ib.MTU(rapid.IntRange(1, 5).Draw(t, "MTU"))
			a, b := newRig(t).pair(ib.RC, func(a, b *ib.QPAttr) { a.MTU, b.MTU = mtu, mtu })
			random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
			a.impair(drawFaults(t, random))
			b.impair(drawFaults(t, random))
			fill(a.buf, 1)
			fill(b.buf[:counter], 2)
			wantA, wantB := bytes.Clone(a.buf), bytes.Clone(b.buf)

			opcodes := []ib.WROpcode{ib.OpSend, ib.OpSendImm, ib.OpWrite, ib.OpWriteImm, ib.OpRead, ib.OpFetchAdd}
			ops := rapid.SliceOfN(rapid.SampledFrom(opcodes), 1, 60).Draw(t, "ops")
			var added uint64
			var receives []ib.WC
			for i, op := range ops {
				at := i * slot
				n := rapid.IntRange(0, slot).Draw(t, "size")
				wr := ib.SendWR{
					ID: ib.WRID(i), Op: op, Flags: ib.SendSignaled,
					RKey: b.key, RemoteAddr: ib.Addr(at), CompareAdd: 1,
				}
				switch op {
				case ib.OpFetchAdd:
					n = 8
					wr.RemoteAddr = counter
					binary.NativeEndian.PutUint64(wantA[at:], added)
					added++
				case ib.OpRead:
					copy(wantA[at:at+n], wantB[at:])
				default:
					copy(wantB[at:at+n], wantA[at:])
					if op != ib.OpWrite {
						receives = append(receives, ib.WC{ID: wr.ID, Len: uint32(n)})
					}
				}
				wr.SGEs = []ib.SGE{a.sge(at, n)}
				a.post(wr)
			}
			for _, wc := range receives {
				elapse(time.Duration(rapid.IntRange(0, 1).Draw(t, "late")) * time.Millisecond)
				b.recv(wc.ID, b.sge(int(wc.ID)*slot, slot))
			}
			b.recv(999, b.sge(0, slot)) // for a duplicate to take
			elapse(time.Minute)

			for i, wc := range a.want(make([]ib.WCStatus, len(ops))...) {
				if wc.ID != ib.WRID(i) {
					t.Fatalf("completion %d is %+v", i, wc)
				}
			}
			for i, wc := range b.want(make([]ib.WCStatus, len(receives))...) {
				if wc.ID != receives[i].ID || wc.Len != receives[i].Len {
					t.Fatalf("receive %d is %+v, want %+v", i, wc, receives[i])
				}
			}
			binary.NativeEndian.PutUint64(wantB[counter:], added)
			if !bytes.Equal(a.buf, wantA) || !bytes.Equal(b.buf, wantB) {
				t.Fatalf("the buffers are wrong")
			}
		})
	})
}

func TestASeedReplaysTheSameFaults(t *testing.T) {
	run := func() (c ib.Counters) {
		synctest.Test(t, func(t *testing.T) {
			a, b := newRig(t).pair(ib.RC)
			a.impair(fabric.Impairment{
				Loss: 0.05, Corrupt: 0.05, Duplicate: 0.05, Reorder: 0.05, Rand: rand.New(rand.NewPCG(7, 7)),
			})
			a.post(a.request(ib.OpWrite, b, bufferSize))
			elapse(time.Minute)
			a.want(ib.WCSuccess)
			c = b.counters()
		})
		return c
	}
	if first, second := run(), run(); first != second {
		t.Errorf("two runs counted %+v and %+v", first, second)
	}
}

// FuzzTransport sends a busy QP any packets that decode, from its peer's address.
// They may break the connection, but may not write outside what is open to them.
func FuzzTransport(f *testing.F) {
	for op := range uint8(24) {
		f.Add(uint8(ib.RC), []byte{op, 0, 8, 0, 8, 0, op + 1, 1, 200, 0, 0, 0x60})
	}
	f.Fuzz(func(t *testing.T, kind uint8, script []byte) {
		synctest.Test(t, func(t *testing.T) {
			typ := ib.RC + ib.QPType(kind%3)
			a, b := newRig(t).pair(typ)
			const open = 4096
			var key ib.Key
			a.do(func() error {
				region := hca.Region{PD: b.pd, Space: &mem.Buffer{B: b.buf}, Len: open, Access: allRights}
				mr, err := b.adapter.Register(region)
				key = mr.Key()
				b.port.Impair(fabric.Impairment{Delay: time.Hour})
				return err
			})
			b.recv(0, b.sge(0, open))
			b.post(b.request(ib.OpSend, a, 3000), b.request(ib.OpRead, a, 3000), b.request(ib.OpFetchAdd, a, 8))
			for ; len(script) >= stepSize; script = script[stepSize:] {
				p := scriptedPacket(a, b, key, [stepSize]byte(script))
				if p.Transport.Carries(p.Op) {
					a.Net.Do(func() { a.port.Send(p) })
				}
			}
			elapse(time.Second)
			if !bytes.Equal(b.buf[open:], make([]byte, bufferSize-open)) {
				t.Error("bytes landed outside the region")
			}
		})
	})
}

// stepSize is how many bytes of FuzzTransport's script describe one packet.
const stepSize = 6

// scriptedPacket returns a packet from a to b. The step gives its opcode, PSN, payload length,
// address, DMA length and syndrome.
func scriptedPacket(a, b *end, key ib.Key, step [stepSize]byte) *fabric.Packet {
	const unit = 32
	p := &fabric.Packet{MTU: ib.MTU1024}
	p.LRH = wire.LRH{SLID: a.port.LID(0), DLID: b.port.LID(0)}
	p.BTH = wire.BTH{
		Transport: b.qp.Transport(), PKey: ib.DefaultPKey, DestQP: b.qp.Num(), AckRequest: true,
		Op:  wire.Operation(step[0] % 32),
		PSN: firstPSN.Add(int(int8(step[1]))),
	}
	if p.Op.Traits().Has(wire.HasPayload) {
		p.Payload = mem.Bytes(bytes.Repeat([]byte{1}, int(step[2])*unit))
	}
	p.QKey = testQKey
	p.RKey = key
	p.Addr = ib.Addr(step[3]) * unit
	p.DMALength = uint32(step[4]) * unit
	p.Syndrome = wire.Syndrome(step[5])
	return p
}

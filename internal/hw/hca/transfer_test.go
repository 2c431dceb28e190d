package hca_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// Bursts and single packets must be alike in all that can be seen.
func TestEveryTransferAtEverySize(t *testing.T) {
	type outcome struct {
		sent, received ib.WC
		counters       ib.Counters
	}
	transfer := func(r *rig, typ ib.QPType, op ib.WROpcode, n int, singles bool) (o outcome) {
		a, b := r.pair(typ)
		if singles {
			a.impair(fabric.Impairment{Delay: time.Microsecond})
			b.impair(fabric.Impairment{Delay: time.Microsecond})
		}
		from, to := a, b
		if op == ib.OpRead {
			from, to = b, a
		}
		fill(from.buf, 1)
		b.recv(7, b.sge(0, n/3), b.sge(0, 0), b.sge(n/3, n))
		wr := a.request(op, b, n)
		wr.ID = 9
		wr.Imm = ib.Immediate{1, 2, 3, 4}
		wr.SGEs = []ib.SGE{a.sge(0, n/2), a.sge(n/2, n-n/2)}
		a.post(wr)
		elapse(time.Millisecond)
		if !bytes.Equal(to.buf[:n], from.buf[:n]) || to.buf[n] != 0 {
			r.Fatalf("the bytes differ")
		}
		o.sent = a.want(ib.WCSuccess)[0]
		o.counters = a.counters()
		if op == ib.OpWrite || op == ib.OpRead {
			b.want()
			return o
		}
		o.received = b.want(ib.WCSuccess)[0]
		hasImm := op != ib.OpSend
		wc := o.received
		immRight := (wc.Imm == wr.Imm) == hasImm && (wc.Flags == ib.WCWithImm) == hasImm
		opRight := (wc.Op == ib.WCRecvWriteImm) == (op == ib.OpWriteImm)
		if wc.ID != 7 || int(wc.Len) != n || !immRight || !opRight {
			r.Fatalf("received %+v", wc)
		}
		return o
	}
	for _, typ := range []ib.QPType{ib.RC, ib.UC} {
		for op := ib.OpWrite; op <= ib.OpRead && (op != ib.OpRead || typ == ib.RC); op++ {
			for _, n := range []int{0, 1, 1023, 1024, 1025, 3072, 256 << 10, 300<<10 + 1} {
				simulate(t, fmt.Sprint(typ, op, n), func(t *testing.T, r *rig) {
					bursts := transfer(r, typ, op, n, false)
					singles := transfer(newRig(t), typ, op, n, true)
					if bursts != singles {
						t.Errorf("as bursts: %+v\nas single packets: %+v", bursts, singles)
					}
				})
			}
		}
	}
}

func TestCountersCountPacketsAndWords(t *testing.T) {
	simulate(t, "write", func(t *testing.T, r *rig) {
		a, b := r.pair(ib.RC)
		before := a.counters()
		a.post(a.request(ib.OpWrite, b, 2049))
		// Three packets of LRH, BTH and ICRC, one RETH and a padded payload; one ACK.
		for c, n := range (ib.Counters{
			ib.SentPackets: 3, ib.SentUnicast: 3, ib.SentWords: (3*24 + 16 + 2052) / 4,
			ib.ReceivedPackets: 1, ib.ReceivedUnicast: 1, ib.ReceivedWords: 7,
		}) {
			before[c] += n
		}
		if got := a.counters(); got != before {
			t.Errorf("counted %+v, want %+v", got, before)
		}
	})
}

func TestInlineAndUnsignalled(t *testing.T) {
	simulate(t, "RC", func(t *testing.T, r *rig) {
		a, b := r.pair(ib.RC)
		unsignalled := ib.SendWR{
			ID: 1, Op: ib.OpWrite, Flags: ib.SendInline, Inline: []byte("inline"), RKey: b.key, RemoteAddr: 100,
		}
		signalled := a.request(ib.OpWrite, b, 1)
		signalled.ID = 2
		a.post(unsignalled, signalled)
		if wc := a.want(ib.WCSuccess)[0]; wc.ID != 2 || string(b.buf[100:106]) != "inline" {
			t.Errorf("completed %+v and wrote %q", wc, b.buf[100:106])
		}
	})
}

func TestAtomics(t *testing.T) {
	simulate(t, "RC", func(t *testing.T, r *rig) {
		a, b := r.pair(ib.RC)
		ne := binary.NativeEndian
		for _, step := range []struct {
			wr           ib.SendWR
			found, after uint64
		}{
			{ib.SendWR{Op: ib.OpFetchAdd, CompareAdd: 5}, 0, 5},
			{ib.SendWR{Op: ib.OpCompareSwap, CompareAdd: 4, Swap: 9}, 5, 5},
			{ib.SendWR{Op: ib.OpCompareSwap, CompareAdd: 5, Swap: 9}, 5, 9},
			{ib.SendWR{Op: ib.OpAtomicWrite, Inline: ne.AppendUint64(nil, 1<<60)}, 5, 1 << 60},
		} {
			wr := step.wr
			wr.Flags = ib.SendSignaled
			wr.RKey = b.key
			wr.RemoteAddr = 16
			wr.SGEs = []ib.SGE{a.sge(0, 8)}
			a.post(wr)
			a.want(ib.WCSuccess)
			found, after := ne.Uint64(a.buf), ne.Uint64(b.buf[16:])
			if found != step.found || after != step.after {
				t.Errorf("%v found %d and left %d, want %d and %d", wr.Op, found, after, step.found, step.after)
			}
		}
	})
}

func TestFenceWaitsForEarlierReads(t *testing.T) {
	for flags, want := range map[ib.SendFlags]byte{0: 0, ib.SendFence: 42} {
		simulate(t, fmt.Sprint(flags), func(t *testing.T, r *rig) {
			a, b := r.pair(ib.RC)
			b.impair(fabric.Impairment{Delay: time.Millisecond})
			b.buf[0] = 42
			echo := a.request(ib.OpWrite, b, 1)
			echo.Flags |= flags
			echo.RemoteAddr = 1
			a.post(a.request(ib.OpRead, b, 1), echo)
			elapse(time.Second)
			a.want(ib.WCSuccess, ib.WCSuccess)
			if b.buf[1] != want {
				t.Errorf("wrote back %d, want %d", b.buf[1], want)
			}
		})
	}
}

func TestReadsWaitForMaxRdAtomic(t *testing.T) {
	simulate(t, "RC", func(_ *testing.T, r *rig) {
		a, b := r.pair(ib.RC, func(a, _ *ib.QPAttr) { a.RdAtomic = 2 })
		b.impair(fabric.Impairment{Delay: time.Millisecond})
		read := a.request(ib.OpRead, b, 1)
		a.post(read, read, read)
		elapse(time.Millisecond)
		a.want(ib.WCSuccess, ib.WCSuccess)
		elapse(time.Millisecond)
		a.want(ib.WCSuccess)
	})
}

func TestUCLosesWholeMessages(t *testing.T) {
	simulate(t, "UC", func(t *testing.T, r *rig) {
		a, b := r.pair(ib.UC)
		a.impair(fabric.Impairment{Loss: 0.1, Rand: rand.New(rand.NewPCG(1, 1))})
		const size, messages = 4000, 100
		b.recv(0, b.sge(0, size))
		arrived := 0
		for i := range messages {
			fill(a.buf[:size], byte(i))
			a.post(a.request(ib.OpSend, b, size))
			a.want(ib.WCSuccess)
			for _, wc := range b.poll() {
				arrived++
				if wc.Status != ib.WCSuccess || wc.Len != size || !bytes.Equal(a.buf[:size], b.buf[:size]) {
					t.Fatalf("message %d arrived damaged: %+v", i, wc)
				}
				b.recv(0, b.sge(0, size))
			}
		}
		if arrived < messages/2 || arrived == messages {
			t.Errorf("%d of %d messages arrived", arrived, messages)
		}
	})
}

func TestDatagrams(t *testing.T) {
	simulate(t, "with a GRH", func(t *testing.T, r *rig) {
		a, b := r.pair(ib.UD)
		copy(a.buf, "hello")
		b.recv(1, b.sge(0, wire.GRHSize+5))
		wr := a.request(ib.OpSendImm, b, 5)
		path := a.pathTo(b)
		path.Global = true
		path.DGID = b.port.GID()
		path.SL = 3
		wr.To.AH = a.newAH(path)
		wr.To.QKey = 1 << 31 // a controlled key, for which the QP's own is sent
		wr.Imm = ib.Immediate{9}
		a.post(wr)
		want := ib.WC{
			ID: 1, Op: ib.WCRecv, Len: wire.GRHSize + 5, Imm: wr.Imm, QP: b.qp.Num(), SrcQP: a.qp.Num(),
			Flags: ib.WCWithGRH | ib.WCWithImm, SLID: a.port.LID(0), SL: 3, Port: 1,
		}
		got := b.want(ib.WCSuccess)[0]
		if got != want || ib.GID(b.buf[8:]) != a.port.GID() || string(b.buf[40:45]) != "hello" {
			t.Errorf("received %+v and %q, want %+v", got, b.buf[:45], want)
		}
	})
	simulate(t, "with a wrong Q_Key", func(t *testing.T, r *rig) {
		a, b := r.pair(ib.UD)
		b.recv(1, b.sge(0, 100))
		wr := a.request(ib.OpSend, b, 5)
		wr.To.QKey++
		a.post(wr)
		a.want(ib.WCSuccess)
		b.want()
		r.wantCause("its Q_Key is 0x1235")
		if b.port.Violations.QKey != 1 {
			t.Errorf("counted %+v", b.port.Violations)
		}
	})
	simulate(t, "too long for the receive", func(_ *testing.T, r *rig) {
		a, b := r.pair(ib.UD)
		b.recv(1, b.sge(0, wire.GRHSize+4))
		a.post(a.request(ib.OpSend, b, 5))
		b.want()
		r.wantCause("45 bytes do not fit a receive of 44")
		a.post(a.request(ib.OpSend, b, 4))
		b.want(ib.WCSuccess)
	})
}

func TestMulticast(t *testing.T) {
	simulate(t, "UD", func(t *testing.T, r *rig) {
		group, lid := ib.GID{0xff, 0x12, 15: 1}, ib.FirstMulticastLID
		a, b := r.pair(ib.UD)
		second, outsider := r.newEnd(1, ib.UD), r.newEnd(1, ib.UD)
		connect(second, outsider)
		for _, e := range []*end{a, b, b, second, outsider} {
			e.recv(0, e.sge(0, 100))
			r.do(func() error { return e.qp.Attach(group, lid) })
		}
		r.do(func() error {
			r.Switches[0].Switch.SetGroup(lid, fabric.PortSet{1<<a.port.Peer().Num | 1<<b.port.Peer().Num})
			return outsider.qp.Detach(group)
		})
		wr := a.request(ib.OpSend, b, 5)
		wr.To.AH = a.newAH(ib.Path{Port: 1, DLID: lid, Global: true, DGID: group})
		wr.To.QPN = ib.MulticastQPN
		a.post(wr)
		a.want(ib.WCSuccess, ib.WCSuccess) // its own copy, and the send
		b.want(ib.WCSuccess)
		second.want(ib.WCSuccess)
		outsider.want()
		if err := r.try(func() error { return a.qp.Attach(a.port.GID(), lid) }); err == nil {
			t.Error("attached to a unicast GID")
		}
	})
}

func TestLoopback(t *testing.T) {
	simulate(t, "a QP connected to itself", func(t *testing.T, r *rig) {
		a := r.newEnd(0, ib.RC)
		a.raise(a.attrTo(a), ib.StateRTS)
		before := a.counters()
		a.buf[0] = 5
		a.recv(0, a.sge(10, 1))
		a.post(a.request(ib.OpSend, a, 1))
		a.want(ib.WCSuccess, ib.WCSuccess)
		if a.buf[10] != 5 || a.counters() != before {
			t.Errorf("received %d, and the port counted %+v", a.buf[10], a.counters())
		}
	})
}

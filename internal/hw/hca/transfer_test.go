package hca_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// Bursts and single packets must be alike in all that can be seen.
func TestEveryTransferAtEverySize(t *testing.T) {
	type outcome struct {
		sent, received hca.WC
		counters       ib.Counters
	}
	transfer := func(r *rig, typ hca.QPType, op hca.WROpcode, n int, singles bool) (o outcome) {
		a, b := r.pair(typ)
		if singles {
			a.impair(fabric.Impairment{Delay: time.Microsecond})
			b.impair(fabric.Impairment{Delay: time.Microsecond})
		}
		from, to := a, b
		if op == hca.OpRead {
			from, to = b, a
		}
		fill(from.buf, 1)
		b.recv(7, b.sge(0, n/3), b.sge(0, 0), b.sge(n/3, n))
		wr := a.request(op, b, n)
		wr.ID, wr.Imm, wr.SGEs = 9, ib.Immediate{1, 2, 3, 4}, []hca.SGE{a.sge(0, n/2), a.sge(n/2, n-n/2)}
		a.post(wr)
		elapse(time.Millisecond)
		if !bytes.Equal(to.buf[:n], from.buf[:n]) || to.buf[n] != 0 {
			r.Fatalf("the bytes differ")
		}
		o.sent, o.counters = a.want(hca.WCSuccess)[0], a.counters()
		if op == hca.OpWrite || op == hca.OpRead {
			b.want()
			return o
		}
		o.received = b.want(hca.WCSuccess)[0]
		hasImm := op != hca.OpSend
		if wc := o.received; wc.ID != 7 || int(wc.Len) != n || (wc.Imm == wr.Imm) != hasImm || (wc.Flags == hca.WCWithImm) != hasImm ||
			(wc.Op == hca.WCRecvWriteImm) != (op == hca.OpWriteImm) {
			r.Fatalf("received %+v", wc)
		}
		return o
	}
	for _, typ := range []hca.QPType{hca.RC, hca.UC} {
		for op := hca.OpWrite; op <= hca.OpRead && (op != hca.OpRead || typ == hca.RC); op++ {
			for _, n := range []int{0, 1, 1023, 1024, 1025, 3072, 256 << 10, 300<<10 + 1} {
				simulate(t, fmt.Sprint(typ, op, n), func(t *testing.T, r *rig) {
					if bursts, singles := transfer(r, typ, op, n, false), transfer(newRig(t), typ, op, n, true); bursts != singles {
						t.Errorf("as bursts: %+v\nas single packets: %+v", bursts, singles)
					}
				})
			}
		}
	}
}

func TestCountersCountPacketsAndWords(t *testing.T) {
	simulate(t, "write", func(t *testing.T, r *rig) {
		a, b := r.pair(hca.RC)
		before := a.counters()
		a.post(a.request(hca.OpWrite, b, 2049))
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
		a, b := r.pair(hca.RC)
		quiet := hca.SendWR{ID: 1, Op: hca.OpWrite, Flags: hca.SendInline, Inline: []byte("inline"), RKey: b.key, RemoteAddr: 100}
		loud := a.request(hca.OpWrite, b, 1)
		loud.ID = 2
		a.post(quiet, loud)
		if wc := a.want(hca.WCSuccess)[0]; wc.ID != 2 || string(b.buf[100:106]) != "inline" {
			t.Errorf("completed %+v and wrote %q", wc, b.buf[100:106])
		}
	})
}

func TestAtomics(t *testing.T) {
	simulate(t, "RC", func(t *testing.T, r *rig) {
		a, b := r.pair(hca.RC)
		ne := binary.NativeEndian
		for _, step := range []struct {
			wr           hca.SendWR
			found, after uint64
		}{
			{hca.SendWR{Op: hca.OpFetchAdd, CompareAdd: 5}, 0, 5},
			{hca.SendWR{Op: hca.OpCompareSwap, CompareAdd: 4, Swap: 9}, 5, 5},
			{hca.SendWR{Op: hca.OpCompareSwap, CompareAdd: 5, Swap: 9}, 5, 9},
			{hca.SendWR{Op: hca.OpAtomicWrite, Inline: ne.AppendUint64(nil, 1<<60)}, 5, 1 << 60},
		} {
			wr := step.wr
			wr.Flags, wr.RKey, wr.RemoteAddr, wr.SGEs = hca.SendSignaled, b.key, 16, []hca.SGE{a.sge(0, 8)}
			a.post(wr)
			if a.want(hca.WCSuccess); ne.Uint64(a.buf) != step.found || ne.Uint64(b.buf[16:]) != step.after {
				t.Errorf("%v found %d and left %d, want %d and %d", wr.Op, ne.Uint64(a.buf), ne.Uint64(b.buf[16:]), step.found, step.after)
			}
		}
	})
}

func TestFenceWaitsForEarlierReads(t *testing.T) {
	for flags, want := range map[hca.SendFlags]byte{0: 0, hca.SendFence: 42} {
		simulate(t, fmt.Sprint(flags), func(t *testing.T, r *rig) {
			a, b := r.pair(hca.RC)
			b.impair(fabric.Impairment{Delay: time.Millisecond})
			b.buf[0] = 42
			echo := a.request(hca.OpWrite, b, 1)
			echo.Flags, echo.RemoteAddr = hca.SendSignaled|flags, 1
			a.post(a.request(hca.OpRead, b, 1), echo)
			elapse(time.Second)
			if a.want(hca.WCSuccess, hca.WCSuccess); b.buf[1] != want {
				t.Errorf("wrote back %d, want %d", b.buf[1], want)
			}
		})
	}
}

func TestReadsWaitForMaxRdAtomic(t *testing.T) {
	simulate(t, "RC", func(_ *testing.T, r *rig) {
		a, b := r.pair(hca.RC, func(a, _ *hca.QPAttr) { a.RdAtomic = 2 })
		b.impair(fabric.Impairment{Delay: time.Millisecond})
		read := a.request(hca.OpRead, b, 1)
		a.post(read, read, read)
		elapse(time.Millisecond)
		a.want(hca.WCSuccess, hca.WCSuccess)
		elapse(time.Millisecond)
		a.want(hca.WCSuccess)
	})
}

func TestUCLosesWholeMessages(t *testing.T) {
	simulate(t, "UC", func(t *testing.T, r *rig) {
		a, b := r.pair(hca.UC)
		a.impair(fabric.Impairment{Loss: 0.1, Rand: rand.New(rand.NewPCG(1, 1))})
		const size, messages = 4000, 100
		b.recv(0, b.sge(0, size))
		arrived := 0
		for i := range messages {
			fill(a.buf[:size], byte(i))
			a.post(a.request(hca.OpSend, b, size))
			a.want(hca.WCSuccess)
			for _, wc := range b.poll() {
				if arrived++; wc.Status != hca.WCSuccess || wc.Len != size || !bytes.Equal(a.buf[:size], b.buf[:size]) {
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
		a, b := r.pair(hca.UD)
		copy(a.buf, "hello")
		b.recv(1, b.sge(0, wire.GRHSize+5))
		wr, path := a.request(hca.OpSendImm, b, 5), a.pathTo(b)
		path.Global, path.DGID, path.SL = true, b.port.GID(), 3
		wr.To.AH, wr.To.QKey, wr.Imm = a.newAH(path), 1<<31, ib.Immediate{9}
		a.post(wr)
		want := hca.WC{
			ID: 1, Op: hca.WCRecv, Len: wire.GRHSize + 5, Imm: wr.Imm, QP: b.qp.Num(), SrcQP: a.qp.Num(),
			Flags: hca.WCWithGRH | hca.WCWithImm, SLID: a.port.LID(0), SL: 3, Port: 1,
		}
		if got := b.want(hca.WCSuccess)[0]; got != want || ib.GID(b.buf[8:]) != a.port.GID() || string(b.buf[40:45]) != "hello" {
			t.Errorf("received %+v and %q, want %+v", got, b.buf[:45], want)
		}
	})
	simulate(t, "with a wrong Q_Key", func(t *testing.T, r *rig) {
		a, b := r.pair(hca.UD)
		b.recv(1, b.sge(0, 100))
		wr := a.request(hca.OpSend, b, 5)
		wr.To.QKey++
		a.post(wr)
		a.want(hca.WCSuccess)
		b.want()
		if r.wantCause("its Q_Key is 0x1235"); b.port.Violations.QKey != 1 {
			t.Errorf("counted %+v", b.port.Violations)
		}
	})
	simulate(t, "too long for the receive", func(_ *testing.T, r *rig) {
		a, b := r.pair(hca.UD)
		b.recv(1, b.sge(0, wire.GRHSize+4))
		a.post(a.request(hca.OpSend, b, 5))
		b.want()
		r.wantCause("45 bytes do not fit a receive of 44")
		a.post(a.request(hca.OpSend, b, 4))
		b.want(hca.WCSuccess)
	})
}

func TestMulticast(t *testing.T) {
	simulate(t, "UD", func(t *testing.T, r *rig) {
		group, lid := ib.GID{0xff, 0x12, 15: 1}, ib.FirstMulticastLID
		a, b := r.pair(hca.UD)
		second, outsider := r.newEnd(1, hca.UD), r.newEnd(1, hca.UD)
		connect(second, outsider)
		for _, e := range []*end{a, b, b, second, outsider} {
			e.recv(0, e.sge(0, 100))
			r.do(func() error { return e.qp.Attach(group, lid) })
		}
		r.do(func() error {
			r.Switches[0].Switch.SetGroup(lid, fabric.PortSet{1<<a.port.Peer().Num | 1<<b.port.Peer().Num})
			return outsider.qp.Detach(group)
		})
		wr := a.request(hca.OpSend, b, 5)
		wr.To.AH, wr.To.QPN = a.newAH(hca.Path{Port: 1, DLID: lid, Global: true, DGID: group}), ib.MulticastQPN
		a.post(wr)
		a.want(hca.WCSuccess, hca.WCSuccess) // its own copy, and the send
		b.want(hca.WCSuccess)
		second.want(hca.WCSuccess)
		outsider.want()
		if err := r.try(func() error { return a.qp.Attach(a.port.GID(), lid) }); err == nil {
			t.Error("attached to a unicast GID")
		}
	})
}

func TestLoopback(t *testing.T) {
	simulate(t, "a QP connected to itself", func(t *testing.T, r *rig) {
		a := r.newEnd(0, hca.RC)
		a.raise(a.attrTo(a), hca.StateRTS)
		before := a.counters()
		a.buf[0] = 5
		a.recv(0, a.sge(10, 1))
		a.post(a.request(hca.OpSend, a, 1))
		if a.want(hca.WCSuccess, hca.WCSuccess); a.buf[10] != 5 || a.counters() != before {
			t.Errorf("received %d, and the port counted %+v", a.buf[10], a.counters())
		}
	})
}

package fabric

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

const (
	// fullFrame is the bytes on the wire of a packet with a payload of 1024, and slot its time there.
	fullFrame = sendOverhead + 1024 + 2
	slot      = time.Millisecond
)

// withSlowLink runs a test in simulated time, in which the link from s to t sends a packet per slot.
func withSlowLink(t *testing.T, test func(r *rig, out *Port)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.s.Port(3).Impair(Impairment{BitsPerSecond: 8 * fullFrame / slot.Seconds()})
		test(r, r.s.Port(3))
	})
}

// sendOnLane sends packets from a to b, by the default SL-to-VL tables.
func (r *rig) sendOnLane(vl wire.VL, packets int) {
	p := packetOnSL(ib.SL(vl), lidB, packets*1024)
	p.VL = vl
	r.send(p)
}

// arrivals waits for some slots, and returns the VLs of the packets that b has got, a digit each.
func (r *rig) arrivals(slots int) string {
	time.Sleep(time.Duration(slots) * slot)
	synctest.Wait()
	var lanes strings.Builder
	r.net.Do(func() {
		for _, p := range take(r.b) {
			fmt.Fprintf(&lanes, "%x", uint8(p.VL))
		}
	})
	return lanes.String()
}

func TestASlowLinkIsSharedByTheArbitrationTables(t *testing.T) {
	type table = ArbitrationTable
	const onePacket = 16 // a weight of 1024 bytes, which a packet's headers overdraw
	lane := func(vl wire.VL, packets uint8) wire.ArbitrationEntry {
		return wire.ArbitrationEntry{VL: vl, Weight: packets * onePacket}
	}
	highOverLow := &Arbitration{High: table{lane(2, 1)}, Low: table{lane(0, 1), lane(1, 1)}}
	for name, c := range map[string]struct {
		tables *Arbitration
		limit  uint8
		round  string // the order that repeats while lanes 0 to 2 all have packets
	}{
		"by default, evenly": {nil, 0, "000011112222"},
		"by weight":          {&Arbitration{Low: table{lane(0, 1), lane(1, 3), lane(2, 2)}}, 0, "011122"},
		"the least weight sends a packet": {
			&Arbitration{Low: table{{VL: 0, Weight: 1}, {VL: 1, Weight: onePacket + 1}}}, 0, "011",
		},
		"a lane has many entries": {
			&Arbitration{Low: table{lane(0, 1), lane(1, 1), lane(0, 1), lane(2, 1)}}, 0, "0102",
		},
		"idle lanes and weights of 0 are skipped": {
			&Arbitration{Low: table{lane(5, 9), lane(0, 0), lane(1, 1), lane(2, 1)}}, 0, "12",
		},
		"a high limit of 0 allows one packet": {highOverLow, 0, "2021"},
		"a high limit of 8 KiB":               {highOverLow, 2, "222222220222222221"},
		"no high limit":                       {highOverLow, noHighLimit, "2"},
		"weights within high priority": {
			&Arbitration{High: table{lane(1, 1), lane(2, 3)}, Low: table{lane(0, 9)}}, 1, "12220",
		},
	} {
		t.Run(name, func(t *testing.T) {
			withSlowLink(t, func(r *rig, out *Port) {
				if c.tables != nil {
					out.SetArbitration(*c.tables)
				}
				configure(out, func(s *Settings) { s.VLHighLimit = c.limit })
				r.sendOnLane(wire.ManagementVL, 1) // keeps the link busy while the lanes fill
				const packets, rounds = 200, 10
				for vl := range wire.VL(3) {
					r.sendOnLane(vl, packets)
				}
				want := "f" + strings.Repeat(c.round, rounds)
				if got := r.arrivals(len(want)); got != want {
					r.Errorf("the lanes sent in the order\n%s, want\n%s", got, want)
				}
				if left := 1 + 3*packets - len(want); len(r.arrivals(left)) != left {
					r.Error("the link was idle while packets waited")
				}
			})
		})
	}
}

func TestVL15GoesFirstAndAFullLaneLeavesRoomForOthers(t *testing.T) {
	withSlowLink(t, func(r *rig, out *Port) {
		out.SetArbitration(Arbitration{High: ArbitrationTable{{VL: 0, Weight: 255}}})
		configure(out, func(s *Settings) { s.VLHighLimit = noHighLimit })
		const held = 2 + int(time.Second/slot) // with the one on the wire, and the one that fills the lane
		r.sendOnLane(0, held+7)
		r.sendOnLane(1, 1)
		r.sendOnLane(wire.ManagementVL, 2)
		r.wantCount(out, ib.SendDiscards, 7)
		if got, want := r.arrivals(held+3), "0ff"+strings.Repeat("0", held-1)+"1"; got != want {
			r.Errorf("the lanes sent in the order %s", got)
		}
	})
}

func TestPortXmitWaitCountsTheTicksInWhichPacketsWait(t *testing.T) {
	withSlowLink(t, func(r *rig, out *Port) {
		r.sendOnLane(0, 1)
		r.arrivals(5)
		r.wantCount(out, ib.SendWaits, 0)

		const tick, atFullRate = 4 * time.Nanosecond, 8 * fullFrame / 40 * time.Nanosecond
		const perPacket = uint64((slot - atFullRate + tick/2) / tick)
		r.sendOnLane(0, 11)
		r.arrivals(20)
		r.wantCount(out, ib.SendWaits, 10*perPacket)

		r.sendOnLane(0, 1)
		time.Sleep(slot - 100*tick)
		r.sendOnLane(1, 1)
		r.arrivals(5)
		r.wantCount(out, ib.SendWaits, 10*perPacket+100)
		r.wantCount(out.Peer(), ib.SendWaits, 0)
	})
}

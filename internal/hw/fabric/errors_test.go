package fabric

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// counts holds the values of some counters.
type counts map[ib.Counter]uint64

// inSimulatedTime runs a test on a rig whose link from s to t has an impairment.
func inSimulatedTime(t *testing.T, faults Impairment, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.impairTrunk(faults)
		defer r.impairTrunk(Impairment{})
		test(r)
	})
}

func (r *rig) impairTrunk(faults Impairment) {
	faults.Rand = rand.New(rand.NewPCG(1, 1))
	r.net.Do(func() { r.s.Port(3).Impair(faults) })
}

func (r *rig) elapse(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// errorsOf returns a port's error counters and their details, without those that are 0.
func (r *rig) errorsOf(p *Port) counts {
	r.net.Lock()
	defer r.net.Unlock()
	found := counts{}
	for c := ib.LinkDowned; c < ib.NumCounters; c++ {
		if value := p.Counters()[c]; value != 0 {
			found[c] = value
		}
	}
	return found
}

func (r *rig) wantErrors(p *Port, want counts) {
	r.Helper()
	if got := r.errorsOf(p); !maps.Equal(got, want) {
		r.Errorf("%v has counted %v, want %v", p, got, want)
	}
}

func (r *rig) wantTraps(p *Port, want ...wire.Trap) {
	r.Helper()
	if got := recorderOf(p).traps; !slices.Equal(got, want) {
		r.Errorf("the node of %v has raised the traps %v, want %v", p, got, want)
	}
}

func TestOnlyTheReceiverCountsALostPacket(t *testing.T) {
	inSimulatedTime(t, Impairment{Loss: 1}, func(r *rig) {
		r.send(newPacket(lidB, 3*1024))
		r.wantErrors(r.t.Port(3), counts{ib.SymbolErrors: 3, ib.ReceiveErrors: 3, ib.LocalPhysicalErrors: 3})
		r.wantErrors(r.s.Port(3), nil)
		r.wantErrors(r.b, nil)
		r.wantCount(r.s.Port(3), ib.SentPackets, 3)
		r.wantCount(r.t.Port(3), ib.ReceivedPackets, 0)
		r.wantTraps(r.t.Port(3), wire.TrapFlowControl)
	})
}

func TestADamagedPacketIsARemoteErrorBeyondTheSwitch(t *testing.T) {
	inSimulatedTime(t, Impairment{Corrupt: 1}, func(r *rig) {
		r.send(newPacket(lidB, 3*1024))
		r.wantErrors(r.t.Port(3), counts{ib.SymbolErrors: 3, ib.ReceiveErrors: 3, ib.LocalPhysicalErrors: 3})
		r.wantErrors(r.t.Port(1), nil)
		r.wantErrors(r.b, counts{ib.RemoteErrors: 3})
	})
}

func TestExceedingAThresholdRaisesItsTrap(t *testing.T) {
	for _, c := range []struct {
		faults  Impairment
		packets int // as many as are tolerated
		counter ib.Counter
		trap    wire.Trap
	}{
		{Impairment{Corrupt: 1}, 5, ib.IntegrityErrors, wire.TrapLinkIntegrity},
		{Impairment{Overrun: 1}, 2, ib.BufferOverruns, wire.TrapBufferOverrun},
	} {
		inSimulatedTime(t, c.faults, func(r *rig) {
			receiver := r.t.Port(3)
			receiver.Thresholds = Thresholds{PhysErrors: 5, Overruns: 2}
			r.send(newPacket(lidB, c.packets*1024))
			r.wantTraps(receiver)
			r.send(newPacket(lidB, 8))
			r.wantTraps(receiver, c.trap)
			r.wantTraps(r.s.Port(3))
			r.wantCount(receiver, c.counter, 1)
			r.wantCount(receiver, ib.LinkRecoveries, 1)
			r.wantCount(receiver, ib.LinkDowned, 0)
		})
	}
}

func TestRareErrorsExceedNoThreshold(t *testing.T) {
	inSimulatedTime(t, Impairment{Loss: 0.01, Overrun: 0.01}, func(r *rig) {
		const packets = 5000
		r.send(newPacket(lidB, packets*1024))
		got := r.errorsOf(r.t.Port(3))
		if missing := uint64(packets - len(take(r.b))); missing < 50 || got[ib.ReceiveErrors] != missing {
			r.Errorf("%d packets are missing, and the port has counted %v", missing, got)
		}
		r.wantTraps(r.t.Port(3))
	})
}

func TestBitErrorsAccrueOnlyWhileTheLinkIsUp(t *testing.T) {
	const oneInASecond = 1 / 40e9 // at 4xQDR
	inSimulatedTime(t, Impairment{BitErrorRate: oneInASecond}, func(r *rig) {
		receiver := r.t.Port(3)
		r.elapse(10500 * time.Millisecond)
		r.wantErrors(receiver, counts{ib.SymbolErrors: 10})

		r.net.Do(func() { receiver.SetCut(true) })
		r.elapse(time.Hour)
		r.net.Do(func() { receiver.SetCut(false) })
		r.wantCount(receiver, ib.SymbolErrors, 10)

		r.elapse(time.Second)
		r.net.Do(func() { receiver.ResetCounters(1 << ib.SymbolErrors) })
		r.elapse(2 * time.Second)
		r.impairTrunk(Impairment{})
		r.elapse(time.Hour)
		r.wantCount(receiver, ib.SymbolErrors, 2)
	})
}

func TestBitErrorsDamagePacketsByTheirLength(t *testing.T) {
	const packets, bitErrorRate = 2000, 1e-4
	for _, size := range []int{64, 1024} {
		inSimulatedTime(t, Impairment{BitErrorRate: bitErrorRate}, func(r *rig) {
			for range packets {
				r.send(newPacket(lidB, size))
			}
			bits := float64(8 * (size + sendOverhead + 2))
			want := packets * (1 - math.Pow(1-bitErrorRate, bits))
			if got := float64(r.errorsOf(r.t.Port(3))[ib.ReceiveErrors]); math.Abs(got-want) > want/5 {
				r.Errorf("%v packets of %d bytes were damaged, want about %v", got, size, want)
			}
		})
	}
}

func TestALinkFlapsUntilItIsMended(t *testing.T) {
	inSimulatedTime(t, Impairment{Flap: Flap{Up: 3 * time.Second, Down: time.Second}}, func(r *rig) {
		ends := []*Port{r.s.Port(3), r.t.Port(3)}
		want := func(state ib.PhysState) {
			r.Helper()
			r.net.Lock()
			defer r.net.Unlock()
			if ends[0].Phys() != state || ends[1].Phys() != state {
				r.Errorf("the ends are %v and %v, want %v", ends[0].Phys(), ends[1].Phys(), state)
			}
		}
		r.elapse(3*time.Second - 1)
		want(ib.PhysLinkUp)
		r.elapse(1)
		want(ib.PhysPolling)
		r.elapse(time.Second)
		want(ib.PhysLinkUp)
		r.elapse(3 * time.Second)
		want(ib.PhysPolling)

		r.net.Do(func() { ends[1].Impair(Impairment{}) })
		want(ib.PhysLinkUp)
		r.elapse(time.Hour)
		for _, end := range ends {
			r.wantErrors(end, counts{ib.LinkDowned: 2, ib.LinkRecoveries: 2})
		}
	})
}

func TestACounterCountsOnFromItsValueAndStops(t *testing.T) {
	r := newRig(t)
	r.a.SetCounter(ib.SentPackets, 40)
	r.a.SetCounter(ib.SentWords, math.MaxUint64-1)
	r.send(newPacket(lidB, 2*1024))
	r.wantCount(r.a, ib.SentPackets, 42)
	r.wantCount(r.a, ib.SentWords, math.MaxUint64)
	if sent, _ := r.a.LifetimeWords(); sent != 2*(1024+sendOverhead)/4 {
		t.Errorf("the port's lifetime traffic is %d words, which is not what it has sent", sent)
	}
	r.a.ResetCounters(1 << ib.SentPackets)
	r.wantCount(r.a, ib.SentPackets, 0)
}

func TestDropsAreCountedWithTheirDetails(t *testing.T) {
	r := newRig(t)
	r.send(newPacket(unusedLID, 8))
	r.s.Switch.SetRoutes(unusedLID, []ib.PortNum{1})
	r.send(newPacket(unusedLID, 2*1024))
	r.wantErrors(r.s.Port(1), counts{ib.RelayErrors: 3, ib.DLIDMappingErrors: 1, ib.LoopingErrors: 2})

	r.s.Switch.SetRoutes(unusedLID, []ib.PortNum{2})
	r.send(newPacket(unusedLID, 8))
	r.wantErrors(r.c, counts{ib.ReceiveErrors: 1, ib.MalformedPackets: 1})

	out := r.s.Port(3)
	configure(out, func(s *Settings) { s.MTU = ib.MTU256 })
	r.send(newPacket(lidB, 1024))
	out.SetCut(true)
	r.send(newPacket(lidB, 2*1024))
	r.wantErrors(out, counts{ib.LinkDowned: 1, ib.SendDiscards: 3, ib.NeighborMTUDiscards: 1, ib.InactiveDiscards: 2})
}

package hca_test

import (
	"bytes"
	"math/rand/v2"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/mem"
	"github.com/verbena-ib/verbena/internal/wire"
)

// socketBuffer is the size of Linux's by default, and cost what a packet of 1024 bytes takes of it.
const socketBuffer, cost = 416 << 10, 2304

// slowUplink carries packets to the port of another fabric, which takes one each microsecond from a socket.
type slowUplink struct {
	fabric.Uplink // the methods that are not called
	socket        chan *fabric.Packet
	overflows     int
	longestRead   uint32
}

func (*slowUplink) ReceiveBuffer() int { return socketBuffer }

func (u *slowUplink) Carry(burst *fabric.Packet) {
	for p := range burst.Singles() {
		payload := make([]byte, p.Payload.Len())
		if p.Payload.Read(payload) != nil {
			return
		}
		if p.Op == wire.ReadRequest {
			u.longestRead = max(u.longestRead, p.DMALength)
		}
		select {
		case u.socket <- &fabric.Packet{Headers: p.Headers, MTU: p.MTU, Payload: mem.Bytes(payload)}:
		default:
			u.overflows++
		}
	}
}

func (u *slowUplink) deliverTo(port *fabric.Port, stop <-chan struct{}) {
	for {
		select {
		case p := <-u.socket:
			port.Node.Net.Do(func() { port.ReceiveFromOutside(p) })
			time.Sleep(time.Microsecond)
		case <-stop:
			return
		}
	}
}

// machine is a fabric of one adapter, which has an address on a real network.
type machine struct {
	*rig
	uplink *slowUplink
	port   *fabric.Port
}

func newMachine(t *testing.T, address string) *machine {
	m := &machine{uplink: &slowUplink{socket: make(chan *fabric.Packet, socketBuffer/cost)}}
	description, err := topology.FatTree(1, 1)
	if err != nil || description.UseEthernet() != nil {
		t.Fatal(err)
	}
	attach := func(_ *device.Device, p *fabric.Port, _ string, _ []netip.Prefix) (func(), error) {
		m.port = p
		p.Uplink = m.uplink
		p.SetAddresses([]netip.Addr{netip.MustParseAddr(address)})
		return func() {}, nil
	}
	c, err := cluster.Start(t.Context(), description, cluster.Options{Outside: true, NewNetdev: attach})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	m.rig = &rig{t, c}
	return m
}

func simulateMachines(t *testing.T, test func(t *testing.T, near, far *machine)) {
	synctest.Test(t, func(t *testing.T) {
		near, far := newMachine(t, "192.0.2.1"), newMachine(t, "192.0.2.2")
		stop := make(chan struct{})
		go near.uplink.deliverTo(far.port, stop)
		go far.uplink.deliverTo(near.port, stop)
		defer elapse(time.Millisecond)
		defer close(stop)
		test(t, near, far)
	})
}

func pairAcross(near, far *machine, tweaks ...tweak) (a, b *end) {
	a, b = near.newEnd(0, ib.RC), far.newEnd(0, ib.RC)
	connect(a, b, append(tweaks, withPaths(rocePath(ipv4V2, b, ipv4V2), rocePath(ipv4V2, a, ipv4V2)))...)
	return a, b
}

func TestSendersDoNotOverrunASocket(t *testing.T) {
	for _, c := range []struct {
		op  ib.WROpcode
		qps int
	}{{ib.OpWrite, 1}, {ib.OpWrite, 16}, {ib.OpRead, 1}, {ib.OpRead, 16}} {
		simulateMachines(t, func(t *testing.T, near, far *machine) {
			var pairs [][2]*end
			for i := range c.qps {
				a, b := pairAcross(near, far)
				fill(a.buf, byte(i))
				pairs = append(pairs, [2]*end{a, b})
			}
			for _, p := range pairs {
				p[0].post(p[0].request(c.op, p[1], bufferSize))
			}
			elapse(time.Second)
			for _, p := range pairs {
				p[0].want(ib.WCSuccess)
				if !bytes.Equal(p[0].buf, p[1].buf) {
					t.Errorf("%+v: other bytes have arrived", c)
				}
			}
			if lost := near.uplink.overflows + far.uplink.overflows; lost != 0 {
				t.Errorf("%+v: %d packets have found no room", c, lost)
			}
		})
	}
}

func TestTransfersAcrossMachinesSurviveLoss(t *testing.T) {
	const size = bufferSize - 3
	for seed := range uint64(8) {
		simulateMachines(t, func(t *testing.T, near, far *machine) {
			a, b := pairAcross(near, far)
			for _, e := range []*end{a, b} {
				chance := rand.New(rand.NewPCG(seed, 1))
				e.impair(fabric.Impairment{Loss: 0.01, Reorder: 0.01, Duplicate: 0.01, Rand: chance})
			}
			fill(a.buf[:size], 1)
			want := bytes.Clone(a.buf)
			a.post(a.request(ib.OpWrite, b, size))
			elapse(time.Minute)
			clear(a.buf)
			a.post(a.request(ib.OpRead, b, size), a.request(ib.OpRead, b, size))
			elapse(time.Minute)
			a.want(ib.WCSuccess, ib.WCSuccess, ib.WCSuccess)
			if !bytes.Equal(a.buf, want) || near.uplink.longestRead > 64<<10 {
				t.Errorf("seed %d: the bytes differ, or a read asked for %d", seed, near.uplink.longestRead)
			}
		})
	}
}

func TestAQPWhosePeerIsGoneDoesNotStopOthers(t *testing.T) {
	simulateMachines(t, func(_ *testing.T, near, far *machine) {
		stuck, gone := pairAcross(near, far, func(a, _ *ib.QPAttr) { a.Timeout = 0 })
		far.Net.Do(gone.qp.Destroy)
		stuck.post(stuck.request(ib.OpWrite, gone, bufferSize))
		a, b := pairAcross(near, far)
		a.post(a.request(ib.OpWrite, b, bufferSize), a.request(ib.OpRead, b, bufferSize))
		elapse(time.Second)
		a.want(ib.WCSuccess, ib.WCSuccess)
		stuck.want()
	})
}

func TestStrangersAreKeptOut(t *testing.T) {
	simulateMachines(t, func(t *testing.T, near, far *machine) {
		a, b := pairAcross(near, far)
		write := wire.Headers{
			Global: true, RoCE: ib.RoCEv2, GRH: wire.GRH{SGID: a.port.GID(), DGID: b.port.GID()},
			BTH:  wire.BTH{Op: wire.WriteOnly, PKey: ib.DefaultPKey, DestQP: b.qp.Num(), PSN: firstPSN},
			RKey: b.key, DMALength: 1,
		}
		arrive := func(change func(*wire.Headers)) {
			p := &fabric.Packet{Headers: write, MTU: ib.MTU1024, Payload: mem.Bytes([]byte{1})}
			change(&p.Headers)
			far.Net.Do(func() { far.port.ReceiveFromOutside(p) })
		}
		for says, change := range map[string]func(*wire.Headers){
			"takes packets only from that address": func(h *wire.Headers) { h.SGID[15] = 3 },
			"not in the port's GID table":          func(h *wire.Headers) { h.DGID[15] = 3 },
			"this machine's own addresses":         func(h *wire.Headers) { h.SGID = h.DGID },
			"are the CM's":                         func(h *wire.Headers) { h.DestQP = ib.QP1 },
		} {
			arrive(change)
			far.wantCause(says)
		}
		before := b.buf[0]
		arrive(func(*wire.Headers) {})
		if before != 0 || b.buf[0] != 1 {
			t.Errorf("the byte was %d after the strangers' writes, and %d after the peer's", before, b.buf[0])
		}
	})
}

func TestNumbersCannotBeGuessedOnARealNetwork(t *testing.T) {
	simulateMachines(t, func(t *testing.T, near, _ *machine) {
		var qpBits, keyBits uint32
		for range 64 {
			e := near.newEnd(0, ib.UD, func(_ *end, c *hca.QPConfig) { c.Caps.SendWRs = 1 })
			qpBits |= uint32(e.qp.Num())
			keyBits |= uint32(e.key)
		}
		if qpBits != 1<<24-1 || keyBits != 1<<32-1 {
			t.Errorf("QP numbers use only the bits %#x, and keys %#x", qpBits, keyBits)
		}
	})
}

func TestRoCEv1IsRefusedOnARealNetwork(t *testing.T) {
	simulateMachines(t, func(t *testing.T, near, far *machine) {
		a, b := near.newEnd(0, ib.UD), far.newEnd(0, ib.UD)
		err := near.try(func() error {
			_, err := a.adapter.NewAH(a.pd, rocePath(linkLocalV1, b, linkLocalV1))
			return err
		})
		if err == nil || !strings.Contains(err.Error(), "use index 3") {
			t.Errorf("got %v", err)
		}
	})
}

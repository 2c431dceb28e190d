package uplink

import (
	"bytes"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/mem"
	"github.com/verbena-ib/verbena/internal/wire"
)

const (
	regionSize = 1 << 16
	// A fuzzer cannot guess a QP's number or a key, so the target has those that a fabric gives in turn.
	firstQP  ib.QPN = 0x10
	firstKey ib.Key = 0x1100
)

func peerAddress() netip.AddrPort { return netip.MustParseAddrPort("192.0.2.2:4791") }

func ipHeader() wire.GRH {
	return wire.GRH{SGID: ib.GIDOf(peerAddress().Addr()), DGID: ib.GIDOf(netip.MustParseAddr("192.0.2.1"))}
}

// recorder is an uplink that keeps the headers of what is sent.
type recorder struct {
	fabric.Uplink // the methods that are not called
	sent          []wire.Headers
}

func (r *recorder) Carry(p *fabric.Packet) { r.sent = append(r.sent, p.Headers) }

// target is an adapter with an RC QP, which lets peerAddress use the second half of some memory.
type target struct {
	inbox
	recorder
	memory []byte
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newTarget(t *testing.T) *target {
	g := &target{memory: make([]byte, 2*regionSize)}
	description, err := topology.FatTree(1, 1)
	check(t, err)
	check(t, description.UseEthernet())
	attach := func(_ *device.Device, p *fabric.Port, _ string, _ []netip.Prefix) (func(), error) {
		g.port = p
		p.Uplink = &g.recorder
		p.SetAddresses([]netip.Addr{ipHeader().DGID.Addr()})
		return func() {}, nil
	}
	c, err := cluster.Start(t.Context(), description, cluster.Options{NewNetdev: attach})
	check(t, err)
	t.Cleanup(c.Close)
	c.Net.Do(func() { g.connect(t, c.Hosts[0].Devices()[0].Adapter) })
	return g
}

func (g *target) connect(t *testing.T, a *hca.Adapter) {
	const rights = ib.AccessLocalWrite | ib.AccessRemoteWrite | ib.AccessRemoteRead | ib.AccessRemoteAtomic
	pd := a.NewPD()
	mr, err := a.Register(hca.Region{
		PD: pd, Space: &mem.Buffer{B: g.memory}, Addr: regionSize, Len: regionSize, Access: rights,
	})
	check(t, err)
	cq, err := a.NewCQ(hca.Local{}, hca.CQConfig{Depth: 16})
	check(t, err)
	qp, err := a.NewQP(hca.Local{}, hca.QPConfig{
		Type: ib.RC, PD: pd, SendCQ: cq, RecvCQ: cq, Caps: ib.QPCaps{SendWRs: 1, RecvWRs: 1, SendSGEs: 1, RecvSGEs: 1},
	})
	check(t, err)
	attr := ib.QPAttr{State: ib.StateInit, Port: 1, Access: rights, MTU: ib.MTU1024, DestQP: 7, DestRdAtomic: 1}
	check(t, qp.Modify(attr, ib.AttrState|ib.AttrPKeyIndex|ib.AttrPort|ib.AttrAccess))
	attr.State = ib.StateRTR
	attr.Path = ib.Path{Port: 1, Global: true, SGIDIndex: 3, DGID: ipHeader().SGID}
	check(t, qp.Modify(attr, ib.AttrState|ib.AttrPath|ib.AttrMTU|ib.AttrDestQP|ib.AttrRecvPSN|
		ib.AttrDestRdAtomic|ib.AttrRNRTimer))
	if qp.Num() != firstQP || mr.Key() != firstKey {
		t.Fatalf("the QP is %v, and the key %v", qp.Num(), mr.Key())
	}
}

func (g *target) receive(datagrams [][]byte) {
	g.port.Node.Net.Do(func() {
		for _, d := range datagrams {
			g.take(peerAddress(), ipHeader(), d)
		}
		g.deliver()
	})
}

// outboxOfWrite returns an outbox that has an RDMA write to the start of the target's region.
func outboxOfWrite(payload []byte) *outbox {
	burst := fabric.Packet{MTU: ib.MTU1024, Payload: mem.Bytes(payload), Headers: wire.Headers{
		Global: true, RoCE: ib.RoCEv2, GRH: ipHeader(),
		BTH:  wire.BTH{Op: wire.WriteOnly, PKey: ib.DefaultPKey, DestQP: firstQP, AckRequest: true},
		RKey: firstKey, DMALength: uint32(len(payload)),
	}}
	o := new(outbox)
	for p := range burst.Singles() {
		o.add(&p.Headers, payload[:p.Payload.Len()])
		payload = payload[p.Payload.Len():]
	}
	return o
}

// segments cuts an outbox's runs as the kernel would.
func (o *outbox) segments() (all [][]byte) {
	for _, r := range o.runs {
		all = slices.AppendSeq(all, slices.Chunk(o.datagrams[r.start:r.end], r.segment))
	}
	return all
}

func pattern(length int) []byte { return bytes.Repeat([]byte("0123456"), length)[:length] }

func TestAWriteCrossesInFewMessagesAndOneBurst(t *testing.T) {
	for length, wantRuns := range map[int]int{0: 1, 1: 1, 1024: 1, 1025: 1, 3000: 2, regionSize: 2} {
		g, payload := newTarget(t), pattern(length)
		o := outboxOfWrite(payload)
		bursts := 0
		g.port.Node.Net.Do(func() {
			g.port.Node.Endpoint = counter{g.port.Node.Endpoint, &bursts}
		})
		g.receive(o.segments())
		if len(o.runs) != wantRuns || bursts != 1 || !bytes.HasPrefix(g.memory[regionSize:], payload) {
			t.Errorf("%d bytes take %d messages and %d bursts, or have changed", length, len(o.runs), bursts)
		}
		lastPSN := ib.PSN(ib.MTU1024.Packets(length) - 1)
		if len(g.sent) != 1 || !g.sent[0].Syndrome.IsACK() || g.sent[0].PSN != lastPSN {
			t.Errorf("%d bytes are answered with %+v", length, g.sent)
		}
	}
}

// counter counts the bursts that reach an adapter.
type counter struct {
	fabric.Endpoint
	bursts *int
}

func (c counter) Receive(in *fabric.Port, p *fabric.Packet) {
	*c.bursts++
	c.Endpoint.Receive(in, p)
}

func TestAGapEndsABurst(t *testing.T) {
	g := newTarget(t)
	g.receive(slices.Delete(outboxOfWrite(pattern(5000)).segments(), 2, 3))
	want := append(pattern(2048), make([]byte, regionSize-2048)...)
	if !bytes.Equal(g.memory[regionSize:], want) {
		t.Error("the region does not have just the two packets before the gap")
	}
	if len(g.sent) != 1 || g.sent[0].Syndrome != wire.NAKSequence || g.sent[0].PSN != 2 {
		t.Errorf("the answer is %+v", g.sent)
	}
}

func TestControlMessagesCarryTheIPHeader(t *testing.T) {
	want := wire.GRH{TrafficClass: 0x68, HopLimit: 9, SGID: ib.GIDOf(netip.MustParseAddr("fd00::1"))}
	controls := appendIntControl(new(socket).appendIPControls(nil, &want), unix.SOL_UDP, unix.UDP_GRO, 200)
	want.SGID, want.DGID = want.DGID, want.SGID // the address in either is the machine's own
	if got, segment := parseControls(controls); got != want || segment != 200 {
		t.Errorf("got %+v in segments of %d", got, segment)
	}
}

func TestWrongInterfacesAreRefused(t *testing.T) {
	for says, names := range map[string][]string{
		`no interface "nowhere0"; this machine has lo`: {"nowhere0"},
		"lo is named twice":                            {"lo", "lo"},
		"at most 16 interfaces":                        make([]string, maxInterfaces+1),
	} {
		if _, err := Configure(new(cluster.Options), names); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%q gives %v, want %q", names, err, says)
		}
	}
}

// FuzzReceive sends three datagrams from the peer's address, with the right ICRCs.
func FuzzReceive(f *testing.F) {
	const icrcSize = 4
	bare := func(datagram []byte) []byte { return datagram[:len(datagram)-icrcSize] }
	write := outboxOfWrite(pattern(2100)).segments()
	f.Add(bare(write[0]), bare(write[1]), bare(write[2]))
	h := wire.Headers{Global: true, RoCE: ib.RoCEv2, GRH: ipHeader(), RKey: firstKey, DMALength: 8}
	packet := func(bth wire.BTH, payload []byte) []byte {
		h := h
		h.BTH = bth
		h.PKey, h.QKey = ib.DefaultPKey, ib.GSIQKey
		return bare(new(wire.Framer).Append(nil, &h, payload, wire.Envelope{}))
	}
	request := wire.NewConnectionMAD(wire.AttrREQ, 1, 0, new(wire.REQ))
	f.Add(
		packet(wire.BTH{Op: wire.ReadRequest, DestQP: firstQP}, nil),
		packet(wire.BTH{Op: wire.FetchAdd, DestQP: firstQP, PSN: 1}, nil),
		packet(wire.BTH{Transport: wire.UD, Op: wire.SendOnly, DestQP: ib.QP1}, request[:]),
	)
	f.Fuzz(func(t *testing.T, first, second, third []byte) {
		const bthSize = 12
		var datagrams [][]byte
		for _, d := range [][]byte{first, second, third} {
			if len(d) >= bthSize {
				d = new(wire.Framer).AppendICRC(slices.Clone(d), 0, &h, wire.Envelope{SourcePort: peerAddress().Port()})
			}
			datagrams = append(datagrams, d)
		}
		g := newTarget(t)
		g.receive(datagrams)
		if bytes.Count(g.memory[:regionSize], []byte{0}) != regionSize {
			t.Error("memory outside the region has changed")
		}
	})
}

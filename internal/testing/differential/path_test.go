//go:build linux

package differential

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
	"github.com/verbena-ib/verbena/internal/wire"
)

// endpoint is an open device with two PDs, a send CQ, a receive CQ and at most one QP.
type endpoint interface {
	memory() []byte
	register(regionID, region) (start ib.Addr, key ib.Key)
	deregister(regionID)
	// newQP destroys the last QP, with its SRQ and address handle.
	newQP(ib.QPType, qpConfig) ib.QPN
	modifyQP(ib.QPAttr, ib.QPAttrMask)
	newAH(ib.Path)
	postRecv([]ib.RecvWR)
	// postSend returns when the fabric has done all that it will with the requests.
	postSend([]ib.SendWR)
	poll() [cqCount][]ib.WC
	queryQP() qpStatus
}

// qpStatus is the attributes of a QP that traffic changes.
type qpStatus struct {
	State            ib.QPState
	SendPSN, RecvPSN ib.PSN
}

// end is an endpoint, with the addresses, keys and numbers that it has been given. Those differ
// between paths, so a script does not contain them.
type end struct {
	endpoint
	port    *fabric.Port
	starts  [regionCount]ib.Addr
	keys    [regionCount]ib.Key
	qpn     ib.QPN
	atStart portCounters
}

// path is one implementation of the data path, on a fabric of its own.
type path struct {
	name   string
	fabric *Fabric
	ends   [2]end
	// directMessages counts what the preloaded library has carried. It is nil without one.
	directMessages func() uint64
	// grantedSteps counts the steps in which a grant has carried something and stayed in force.
	grantedSteps int
}

const (
	hostName = "node1"
	// recvIDBit tells the ID of a receive from that of the send that it is posted for.
	recvIDBit ib.WRID = 1 << 40
)

func adapterName(end int) string { return fmt.Sprint("hca", end) }

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// newPath returns a path that has yet to be given its endpoints.
func newPath(t *testing.T, name string) *path {
	p := &path{name: name, fabric: Start(t, Must(topology.FatTree(1, 2)), cluster.Options{})}
	for i := range p.ends {
		port := p.fabric.Port(hostName + "/" + adapterName(i))
		p.ends[i].port = port
		// A port that knew of a subnet manager would send it a trap for a wrong Q_Key, and count
		// the answer whenever that came.
		p.fabric.Change(func() {
			settings := port.Settings()
			settings.SMLID = 0
			port.Configure(settings)
		})
	}
	return p
}

// prepare fills the memory, and registers the regions that last.
func (p *path) prepare(seed int) {
	random := rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)})
	for i := range p.ends {
		e := &p.ends[i]
		Must(random.Read(e.memory()))
		for id := range staleRegion {
			e.addRegion(id)
		}
		p.fabric.Net.Do(func() { e.atStart = countersOf(e.port) })
	}
}

func (e *end) addRegion(id regionID) {
	e.starts[id], e.keys[id] = e.register(id, id.region())
}

// connect gives both ends new QPs, and takes those to RTS.
func (p *path) connect(c *connection) {
	for i := range p.ends {
		p.ends[i].qpn = p.ends[i].newQP(c.qpType, c.qps[i])
	}
	for i := range p.ends {
		own, peer := &p.ends[i], &p.ends[1-i]
		// There are no retries and no timeout, so no timer decides anything.
		attr := ib.QPAttr{
			Port:         1,
			Access:       c.qps[i].access,
			QKey:         qkey,
			Path:         ib.Path{Port: 1, SL: c.qps[i].sl, Global: c.global},
			MTU:          c.mtu,
			DestQP:       peer.qpn,
			SendPSN:      c.qps[i].firstPSN,
			RecvPSN:      c.qps[1-i].firstPSN,
			RdAtomic:     c.qps[i].rdAtomic,
			DestRdAtomic: c.qps[i].destRdAtomic,
		}
		p.fabric.Net.Do(func() {
			attr.Path.DLID = peer.port.LID(0)
			attr.Path.DGID = peer.port.GID()
		})
		for step, mask := range masksToRTS(c.qpType) {
			attr.State = ib.StateInit + ib.QPState(step)
			own.modifyQP(attr, ib.AttrState|mask)
		}
		if c.qpType == ib.UD {
			own.newAH(attr.Path)
		}
	}
}

// masksToRTS returns the attributes that the moves to Init, RTR and RTS need.
func masksToRTS(qpType ib.QPType) []ib.QPAttrMask {
	const (
		toInit     = ib.AttrPKeyIndex | ib.AttrPort
		toRTR      = ib.AttrPath | ib.AttrMTU | ib.AttrDestQP | ib.AttrRecvPSN
		rcReceives = ib.AttrDestRdAtomic | ib.AttrRNRTimer
		rcSends    = ib.AttrTimeout | ib.AttrRetries | ib.AttrRNRRetries | ib.AttrRdAtomic
	)
	switch qpType {
	case ib.UD:
		return []ib.QPAttrMask{toInit | ib.AttrQKey, 0, ib.AttrSendPSN}
	case ib.UC:
		return []ib.QPAttrMask{toInit | ib.AttrAccess, toRTR, ib.AttrSendPSN}
	default:
		return []ib.QPAttrMask{toInit | ib.AttrAccess, toRTR | rcReceives, ib.AttrSendPSN | rcSends}
	}
}

// outcome is all that a step has led to at one end, beside the contents of its memory.
type outcome struct {
	Completions [cqCount][]ib.WC
	Counters    portCounters
	HWCounters  ib.HWCounters
}

// run carries out a step, and returns its outcome at each end.
func (p *path) run(s *step) (outcomes [2]outcome) {
	from, to := &p.ends[s.from], &p.ends[1-s.from]
	if s.usesStaleRegion {
		for _, e := range []*end{from, to} {
			e.addRegion(staleRegion)
			e.deregister(staleRegion)
		}
	}
	var recvs []ib.RecvWR
	var sends []ib.SendWR
	for _, r := range s.requests {
		if r.hasRecv {
			recvs = append(recvs, ib.RecvWR{ID: r.id | recvIDBit, SGEs: to.sges(r.recv)})
		}
		sends = append(sends, from.sendWR(r, to))
	}
	if recvs != nil {
		to.postRecv(recvs)
	}
	from.postSend(sends)

	p.fabric.Net.Do(func() {
		// Packets are counted as they pass, and a grant's traffic only when a counter is read.
		withoutGrants := from.port.CountedSoFar()
		if from.port.Counters() != withoutGrants {
			p.grantedSteps++
		}
		for i := range p.ends {
			outcomes[i].Counters = p.ends[i].counters()
			port := p.ends[i].port
			outcomes[i].HWCounters = port.Node.Endpoint.(*hca.Adapter).HWCounters(port.Num)
		}
	})
	for i := range p.ends {
		outcomes[i].Completions = p.completions(i)
	}
	return outcomes
}

// portCounters is all that a port counts.
type portCounters struct {
	Totals                 ib.Counters
	SentBySL, ReceivedBySL wire.WordsBySL
}

func countersOf(p *fabric.Port) portCounters {
	return portCounters{
		Totals:       p.Counters(),
		SentBySL:     p.DataBySL(fabric.Sent),
		ReceivedBySL: p.DataBySL(fabric.Received),
	}
}

// counters returns what the port has counted since the script began.
func (e *end) counters() portCounters {
	counters := countersOf(e.port)
	for c := range counters.Totals {
		counters.Totals[c] -= e.atStart.Totals[c]
	}
	for sl := range wire.NumSLs {
		counters.SentBySL[sl] -= e.atStart.SentBySL[sl]
		counters.ReceivedBySL[sl] -= e.atStart.ReceivedBySL[sl]
	}
	return counters
}

// completions polls an end's CQs, and replaces the numbers of the two QPs by ones that all paths share.
func (p *path) completions(end int) [cqCount][]ib.WC {
	const ownQP, peerQP ib.QPN = 0xaaaaaa, 0xbbbbbb
	all := p.ends[end].poll()
	for _, ofCQ := range all {
		for i := range ofCQ {
			wc := &ofCQ[i]
			if wc.QP == p.ends[end].qpn {
				wc.QP = ownQP
			}
			if wc.SrcQP == p.ends[1-end].qpn {
				wc.SrcQP = peerQP
			}
		}
	}
	return all
}

func (e *end) sge(s span) ib.SGE {
	sge := ib.SGE{
		Addr: e.starts[s.region] + ib.Addr(s.offset),
		Len:  uint32(s.length),
		LKey: e.keys[s.region] ^ s.keyFlip,
	}
	if s.wraps {
		sge.Addr = ib.Addr(s.offset)
	}
	if s.zeroKey {
		sge.LKey = 0
	}
	return sge
}

func (e *end) sges(spans []span) (all []ib.SGE) {
	for _, s := range spans {
		all = append(all, e.sge(s))
	}
	return all
}

func (e *end) sendWR(r *request, peer *end) ib.SendWR {
	remote := peer.sge(r.remote)
	return ib.SendWR{
		ID:         r.id,
		Op:         r.op,
		Flags:      r.flags,
		Imm:        r.imm,
		SGEs:       e.sges(r.local),
		Inline:     r.inline,
		RemoteAddr: remote.Addr,
		RKey:       remote.LKey,
		CompareAdd: r.compareAdd,
		Swap:       r.swap,
		To:         ib.Destination{QPN: peer.qpn ^ r.qpnFlip, QKey: qkey ^ r.qkeyFlip},
	}
}

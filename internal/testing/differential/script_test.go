//go:build linux

package differential

// This file draws connections and correct requests. faults_test.go spoils some of the requests.

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/rxe"
	"github.com/verbena-ib/verbena/internal/wire"
)

// The sizes of an endpoint's queues, as in testdata/interpreter.c.
const (
	queueDepth = 255
	cqDepth    = 1023
	maxSGEs    = 4
	maxInline  = 64
	maxList    = 8
)

const (
	// memorySize has room for two bursts at an MTU of 1024.
	memorySize = 576 << 10
	// margin is the memory on each side of the regions, which no request may change.
	margin     = 4096
	maxLength  = memorySize - 4*margin
	atomicSize = 8
	qkey       = ib.QKey(0x1234)
	portMTU    = ib.MTU4096
	allRights  = ib.AccessLocalWrite | remoteRights

	remoteRights = ib.AccessRemoteWrite | ib.AccessRemoteRead | ib.AccessRemoteAtomic
)

// cqID names one of an endpoint's CQs.
type cqID int

const (
	sendCQ cqID = iota
	recvCQ
	cqCount
)

// pdID names one of an endpoint's PDs.
type pdID int

const (
	qpPD    pdID = iota
	otherPD      // of no QP, but of some SRQs
	pdCount
)

// regionID names one of an endpoint's regions, which all cover nearly the same memory.
type regionID int

const (
	mainRegion regionID = iota
	innerRegion
	otherPDRegion
	readOnlyRegion
	noRemoteWriteRegion
	noRemoteReadRegion
	noAtomicRegion
	staleRegion // is deregistered before it is used
	regionCount
)

type region struct {
	pd             pdID
	offset, length int // in the endpoint's memory
	access         ib.Access
}

func (id regionID) region() region {
	r := region{pd: qpPD, offset: margin, length: memorySize - 2*margin, access: allRights}
	switch id {
	case innerRegion:
		r.offset += 1000
		r.length -= 2000
	case otherPDRegion:
		r.pd = otherPD
	case readOnlyRegion:
		r.access = ib.AccessRemoteRead
	case noRemoteWriteRegion:
		r.access &^= ib.AccessRemoteWrite
	case noRemoteReadRegion:
		r.access &^= ib.AccessRemoteRead
	case noAtomicRegion:
		r.access &^= ib.AccessRemoteAtomic
	}
	return r
}

// connection describes a pair of QPs.
type connection struct {
	qpType ib.QPType
	mtu    ib.MTU
	global bool // its packets have a GRH
	qps    [2]qpConfig
}

type qpConfig struct {
	signalAll, hasSRQ      bool
	recvPD                 pdID
	access                 ib.Access
	sl                     ib.SL
	firstPSN               ib.PSN
	rdAtomic, destRdAtomic uint8
}

// span is an SGE, or the remote side of a request, by its place in a region.
type span struct {
	region         regionID
	offset, length int
	keyFlip        ib.Key // the bits of the key that are wrong
	zeroKey        bool
	wraps          bool // offset is the whole address, and negative
}

// request is a send request, and the receive request that is posted for it.
type request struct {
	id               ib.WRID
	op               ib.WROpcode
	flags            ib.SendFlags
	imm              ib.Immediate
	local            []span
	inline           []byte
	remote           span // its length is that of the message
	compareAdd, swap uint64
	qpnFlip          ib.QPN  // the bits of a datagram's destination that are wrong
	qkeyFlip         ib.QKey // likewise
	hasRecv          bool
	recv             []span
}

// step is one post of a list of requests.
type step struct {
	from            int // the end that posts it
	requests        []*request
	fault           string // what is wrong with one of the requests, if anything is
	usesStaleRegion bool
}

func (s *step) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "posted by end %d, with the fault %q:", s.from, s.fault)
	for _, r := range s.requests {
		fmt.Fprintf(&text, "\n\t%v %+v", r.op, *r)
	}
	return text.String()
}

// generator draws a script.
type generator struct {
	*rand.Rand
	connection *connection
	from       int // the end that is posting
	lastID     ib.WRID
	// memory is that of each end on one of the paths, so that a compare-and-swap can be made to match.
	memory [2][]byte
}

func (g *generator) oneIn(n int) bool { return g.IntN(n) == 0 }

func pick[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g *generator) sender() *qpConfig   { return &g.connection.qps[g.from] }
func (g *generator) receiver() *qpConfig { return &g.connection.qps[1-g.from] }

func (g *generator) newConnection() *connection {
	c := &connection{
		qpType: pick(g, ib.RC, ib.RC, ib.RC, ib.RC, ib.UC, ib.UD),
		mtu:    pick(g, ib.MTU256, ib.MTU256, ib.MTU512, ib.MTU1024, ib.MTU2048, ib.MTU4096),
		global: g.oneIn(6),
	}
	if c.qpType == ib.UD {
		c.mtu = portMTU
	}
	for i := range c.qps {
		c.qps[i] = g.newQPConfig(c.qpType)
	}
	g.connection = c
	return c
}

func (g *generator) newQPConfig(qpType ib.QPType) qpConfig {
	c := qpConfig{
		signalAll:    g.oneIn(5),
		hasSRQ:       qpType != ib.UC && g.oneIn(3),
		access:       remoteRights,
		sl:           ib.SL(g.IntN(int(ib.MaxSL) + 1)),
		firstPSN:     pick(g, ib.PSN(g.Uint32())&ib.MaxPSN, ib.MaxPSN-ib.PSN(g.IntN(100))),
		rdAtomic:     pick[uint8](g, 1, 4, 16),
		destRdAtomic: 16,
	}
	if c.hasSRQ {
		c.recvPD = pick(g, qpPD, otherPD)
	}
	switch g.IntN(20) {
	case 0, 1, 2, 3:
		c.access &^= pick(g, ib.AccessRemoteWrite, ib.AccessRemoteRead, ib.AccessRemoteAtomic)
	case 4:
		c.rdAtomic = 0
	case 5:
		c.destRdAtomic = 0
	}
	return c
}

func allOps() []ib.WROpcode {
	return []ib.WROpcode{
		ib.OpSend, ib.OpSendImm, ib.OpWrite, ib.OpWriteImm, ib.OpRead, ib.OpCompareSwap, ib.OpFetchAdd,
	}
}

// remoteRight returns the right that an operation needs at its target, or 0 for a send.
func remoteRight(op ib.WROpcode) ib.Access {
	switch op {
	case ib.OpWrite, ib.OpWriteImm:
		return ib.AccessRemoteWrite
	case ib.OpRead:
		return ib.AccessRemoteRead
	case ib.OpCompareSwap, ib.OpFetchAdd:
		return ib.AccessRemoteAtomic
	default:
		return 0
	}
}

func isSend(op ib.WROpcode) bool         { return remoteRight(op) == 0 }
func isReadOrAtomic(op ib.WROpcode) bool { return op == ib.OpRead || op.IsAtomic() }

// allows reports whether the connection can carry an operation in the present direction.
func (g *generator) allows(op ib.WROpcode) bool {
	switch {
	case isSend(op):
		return true
	case g.connection.qpType == ib.UD, g.receiver().access&remoteRight(op) == 0:
		return false
	case isReadOrAtomic(op):
		return g.connection.qpType == ib.RC && g.sender().rdAtomic > 0 && g.receiver().destRdAtomic > 0
	default:
		return true
	}
}

func (g *generator) allowedOp() ib.WROpcode {
	ops := append(allOps(), ib.OpRead) // as common as the others, which come in pairs
	return pick(g, slices.DeleteFunc(ops, func(op ib.WROpcode) bool { return !g.allows(op) })...)
}

// newStep returns a step of correct requests.
func (g *generator) newStep() *step {
	if g.oneIn(8) {
		g.from = 1 - g.from
	}
	s := &step{from: g.from}
	if g.allows(ib.OpWrite) && g.oneIn(6) {
		s.requests = g.newWriteList()
		return s
	}
	for count := pick(g, 1, 1, 1, 2, 3, maxList); len(s.requests) < count; {
		next := g.newRequest(g.allowedOp())
		if !racesWithAPoll(append(slices.Clip(s.requests), next)) {
			s.requests = append(s.requests, next)
		}
	}
	return s
}

// racesWithAPoll reports whether a request touches the buffer of an earlier small send. That buffer
// is undefined until its completion has been polled, and on the direct path the poll fills it.
func racesWithAPoll(list []*request) bool {
	var unpolled []span
	for _, r := range list {
		touched := r.recv
		if !isSend(r.op) {
			touched = []span{r.remote}
		}
		for _, s := range touched {
			if slices.ContainsFunc(unpolled, s.overlaps) {
				return true
			}
		}
		if isSend(r.op) && r.remote.length <= rxe.MaxPayload {
			unpolled = append(unpolled, r.recv...)
		}
	}
	return false
}

func (s span) overlaps(other span) bool {
	start := s.region.region().offset + s.offset
	otherStart := other.region.region().offset + other.offset
	return start < otherStart+other.length && otherStart < start+s.length
}

// newWriteList returns writes that are mostly unsignalled and of one SGE. The preloaded library
// copies a run of those with one system call.
func (g *generator) newWriteList() (list []*request) {
	for range 2 + g.IntN(maxList-1) {
		r := g.newRequest(ib.OpWrite)
		if !g.oneIn(8) {
			r.flags = 0
			r.inline = nil
			r.local = []span{g.newSpan(qpPD, 0, r.remote.length)}
		}
		list = append(list, r)
	}
	list[len(list)-1].flags |= ib.SendSignaled
	return list
}

func (g *generator) newRequest(op ib.WROpcode) *request {
	return g.newRequestOfLength(op, g.newLength(op))
}

func (g *generator) newRequestOfLength(op ib.WROpcode, length int) *request {
	g.lastID++
	r := &request{id: g.lastID, op: op, remote: g.newSpan(qpPD, remoteRight(op), length)}
	binary.BigEndian.PutUint32(r.imm[:], g.Uint32())
	r.flags = pick(g, ib.SendSignaled, ib.SendSignaled, 0) | pick(g, 0, 0, ib.SendSolicited, ib.SendFence)

	switch {
	case isReadOrAtomic(op):
		r.local = g.newSpans(qpPD, ib.AccessLocalWrite, length)
	case length <= maxInline && g.oneIn(2):
		r.flags |= ib.SendInline
		for range length {
			r.inline = append(r.inline, byte(g.Uint32()))
		}
	default:
		r.local = g.newSpans(qpPD, 0, length)
	}

	switch {
	case op.IsAtomic():
		g.addOperands(r)
	case isSend(op):
		g.addRecv(r, g.recvSize(length)+pick(g, 0, 0, 1, 100))
	case op == ib.OpWriteImm:
		g.addRecv(r, pick(g, 0, 16))
	}
	return r
}

// recvSize returns the size of the smallest receive that a message fits.
func (g *generator) recvSize(length int) int {
	if g.connection.qpType == ib.UD {
		return wire.GRHSize + length
	}
	return length
}

func (g *generator) addRecv(r *request, size int) {
	r.hasRecv = true
	r.recv = g.newSpans(g.receiver().recvPD, ib.AccessLocalWrite, size)
}

func (g *generator) addOperands(r *request) {
	r.remote.offset -= r.remote.offset % atomicSize
	r.compareAdd = g.Uint64()
	r.swap = g.Uint64()
	if g.oneIn(2) {
		target := r.remote.region.region().offset + r.remote.offset
		r.compareAdd = binary.NativeEndian.Uint64(g.memory[1-g.from][target:])
	}
}

// newLength returns the length of a message, which is often near one at which a path changes its ways.
func (g *generator) newLength(op ib.WROpcode) int {
	const bulk = 16 << 10 // where the preloaded library takes another system call
	if op.IsAtomic() {
		return atomicSize
	}
	mtu := g.connection.mtu.Bytes()
	burst := hca.BurstPackets * mtu
	near := pick(g, 0, 0, rxe.MaxPayload, maxInline, g.IntN(maxInline), mtu, 2*mtu, g.IntN(mtu), g.IntN(4*mtu))
	if g.oneIn(8) {
		near = pick(g, bulk, burst, burst+mtu, 2*burst, g.IntN(burst))
	}
	longest := maxLength
	if g.connection.qpType == ib.UD {
		longest = mtu
	}
	return max(0, min(longest, near+pick(g, -1, 0, 0, 1, 2, 3)))
}

// newSpans cuts a length into SGEs, of which some may be empty.
func (g *generator) newSpans(pd pdID, need ib.Access, length int) (spans []span) {
	if length == 0 && g.oneIn(2) {
		return nil
	}
	for range pick(g, 0, 0, 0, 1, g.IntN(maxSGEs)) {
		part := min(length, pick(g, 0, wire.GRHSize, g.IntN(length+1), g.IntN(length+1)))
		spans = append(spans, g.newSpan(pd, need, part))
		length -= part
	}
	return append(spans, g.newSpan(pd, need, length))
}

// newSpan returns part of any region that allows an access. It often touches an end of the region.
func (g *generator) newSpan(pd pdID, need ib.Access, length int) span {
	id := g.pickRegion(func(r region) bool { return r.pd == pd && r.access&need == need })
	last := id.region().length - length
	return span{region: id, offset: pick(g, 0, last, g.IntN(last+1), g.IntN(last+1)), length: length}
}

func (g *generator) pickRegion(suits func(region) bool) regionID {
	var ids []regionID
	for id := range staleRegion {
		if suits(id.region()) {
			ids = append(ids, id)
		}
	}
	return pick(g, ids...)
}

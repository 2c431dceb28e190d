//go:build linux

package differential

import (
	"slices"

	"github.com/verbena-ib/verbena/internal/ib"
)

// fault is a way for a request to be wrong.
type fault struct {
	name string
	// spoil reports false, and changes nothing, if the request cannot have this fault.
	spoil func(*generator, *step, *request) bool
}

// access is one of a request's uses of memory, and what that needs of its region.
type access struct {
	*span
	need ib.Access
}

// allFaults returns each fault of an access for each of the three kinds of access, and the faults
// of whole requests.
func allFaults() []fault {
	faults := []fault{
		{name: "no receive", spoil: omitRecv},
		{name: "short receive", spoil: shortenRecv},
		{name: "operation that the QPs do not allow", spoil: useForbiddenOp},
		{name: "misaligned atomic", spoil: misalignAtomic},
		{name: "atomic of the wrong length", spoil: resizeAtomic},
		{name: "datagram over the MTU", spoil: lengthenDatagram},
		{name: "datagram to the wrong QP or Q_Key", spoil: misaddressDatagram},
	}
	type kind struct {
		name string
		of   func(*request) []access
	}
	type flaw struct {
		name  string
		spoil func(*generator, *step, access) bool
	}
	for _, k := range []kind{
		{name: "local", of: localAccesses},
		{name: "remote", of: remoteAccesses},
		{name: "receive", of: recvAccesses},
	} {
		for _, f := range []flaw{
			{name: "wrong key", spoil: useWrongKey},
			{name: "another PD's key", spoil: useOtherPD},
			{name: "missing right", spoil: useRegionWithoutRight},
			{name: "out of bounds", spoil: leaveBounds},
			{name: "wrapping address", spoil: wrapAddress},
			{name: "deregistered region", spoil: useStaleRegion},
		} {
			spoil := func(g *generator, s *step, r *request) bool {
				accesses := k.of(r)
				return len(accesses) > 0 && f.spoil(g, s, pick(g, accesses...))
			}
			faults = append(faults, fault{name: k.name + ": " + f.name, spoil: spoil})
		}
	}
	return faults
}

// newBadStep returns a step in which one request has a fault. It draws the fault first, so that
// those which suit few requests are as common as the others.
func (g *generator) newBadStep() *step {
	const tries = 20 // the connection may allow no request that suits a fault
	for {
		f := pick(g, allFaults()...)
		for range tries {
			s := g.newStep()
			// In a list, an earlier request may have ended the grant.
			if !g.oneIn(3) {
				s.requests = []*request{g.newRequest(g.allowedOp())}
			}
			if f.spoil(g, s, pick(g, s.requests...)) && !racesWithAPoll(s.requests) {
				s.fault = f.name
				return s
			}
		}
	}
}

func accessesOf(spans []span, need ib.Access) (all []access) {
	for i := range spans {
		all = append(all, access{span: &spans[i], need: need})
	}
	return all
}

func localAccesses(r *request) []access {
	if isReadOrAtomic(r.op) {
		return accessesOf(r.local, ib.AccessLocalWrite)
	}
	return accessesOf(r.local, 0)
}

func remoteAccesses(r *request) []access {
	if isSend(r.op) {
		return nil
	}
	return []access{{span: &r.remote, need: remoteRight(r.op)}}
}

func recvAccesses(r *request) []access { return accessesOf(r.recv, ib.AccessLocalWrite) }

// useWrongKey changes the key's tag, or the top of its index, which no table is long enough to use.
func useWrongKey(g *generator, _ *step, a access) bool {
	a.keyFlip = pick[ib.Key](g, 1, 1<<7, 1<<31)
	a.zeroKey = g.oneIn(4)
	return true
}

func useOtherPD(g *generator, _ *step, a access) bool {
	pd := a.region.region().pd
	moveTo(a, g.pickRegion(func(r region) bool { return r.pd != pd && r.access == allRights }))
	return true
}

func useRegionWithoutRight(g *generator, _ *step, a access) bool {
	if a.need == 0 || a.region.region().pd != qpPD {
		return false
	}
	moveTo(a, g.pickRegion(func(r region) bool { return r.access&a.need == 0 }))
	return true
}

func useStaleRegion(_ *generator, s *step, a access) bool {
	s.usesStaleRegion = true
	moveTo(a, staleRegion)
	return true
}

// moveTo puts an access in another region, and keeps it within bounds and aligned.
func moveTo(a access, id regionID) {
	a.region = id
	a.offset = min(a.offset, id.region().length-a.length)
}

// leaveBounds goes over an end of the region by as little as it can.
func leaveBounds(g *generator, _ *step, a access) bool {
	excess := 1
	if a.need == ib.AccessRemoteAtomic {
		excess = atomicSize
	}
	a.offset = pick(g, -excess, a.region.region().length-a.length+excess)
	return true
}

// wrapAddress has an access end at or just beyond address 0.
func wrapAddress(_ *generator, _ *step, a access) bool {
	a.wraps = true
	a.offset = -atomicSize
	return true
}

func omitRecv(_ *generator, _ *step, r *request) bool {
	hadRecv := r.hasRecv
	r.hasRecv = false
	return hadRecv
}

func shortenRecv(g *generator, _ *step, r *request) bool {
	size := g.recvSize(r.remote.length)
	if !isSend(r.op) || size == 0 {
		return false
	}
	g.addRecv(r, pick(g, size-1, size-1, g.IntN(size)))
	return true
}

// useForbiddenOp takes one that the transport, the target's access flags or a limit of 0 on reads
// and atomics rules out. A UD request has no room for a remote address.
func useForbiddenOp(g *generator, _ *step, r *request) bool {
	ops := slices.DeleteFunc(allOps(), g.allows)
	if len(ops) == 0 || g.connection.qpType == ib.UD {
		return false
	}
	*r = *g.newRequest(pick(g, ops...))
	return true
}

// misalignAtomic leaves the request alone in its step, as the interpreter needs for a bad atomic.
func misalignAtomic(g *generator, s *step, r *request) bool {
	if !r.op.IsAtomic() {
		return false
	}
	r.remote.offset = pick(g, 1, 2, 4)
	s.requests = []*request{r}
	return true
}

// resizeAtomic does so too.
func resizeAtomic(g *generator, s *step, r *request) bool {
	if !r.op.IsAtomic() {
		return false
	}
	r.local = []span{g.newSpan(qpPD, ib.AccessLocalWrite, pick(g, atomicSize/2, 2*atomicSize))}
	s.requests = []*request{r}
	return true
}

func lengthenDatagram(g *generator, _ *step, r *request) bool {
	if g.connection.qpType != ib.UD {
		return false
	}
	*r = *g.newRequestOfLength(r.op, portMTU.Bytes()+1)
	return true
}

func misaddressDatagram(g *generator, _ *step, r *request) bool {
	if g.connection.qpType != ib.UD {
		return false
	}
	if g.oneIn(2) {
		r.qpnFlip = 1 << 22
	} else {
		r.qkeyFlip = 1
	}
	return true
}

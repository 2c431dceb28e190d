package hca_test

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"testing"

	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/mem"
)

// direct offers a request to the in-process direct path, and reports whether that carried it out.
func (e *end) direct(wr ib.SendWR) (done bool) {
	e.Net.Do(func() { done = e.qp.TryDirect(&wr) })
	return done
}

// establish sends a connection's first message, before which it gets no grant.
func establish(a, b *end) {
	a.Helper()
	a.post(a.request(ib.OpWrite, b, 0))
	a.want(ib.WCSuccess)
}

// iova is the address by which requests name the start of a region from registerPart.
const iova = 0x7000

// registerPart registers bytes 100 to 199 of the buffer.
func (e *end) registerPart() (mr *hca.MR) {
	e.do(func() (err error) {
		mr, err = e.adapter.Register(hca.Region{
			PD: e.pd, Space: &mem.Buffer{B: e.buf}, Addr: 100, IOVA: iova, Len: 100, Access: allRights,
		})
		return err
	})
	return mr
}

// directTransfer is a request of 8 bytes, and the receive that is posted for it.
type directTransfer struct {
	a, b *end
	wr   ib.SendWR
	recv ib.SGE
}

// keyedAccess is one of the places where a transfer names memory.
type keyedAccess struct {
	name   string
	op     ib.WROpcode
	right  ib.Access
	status ib.WCStatus // that the requester gets if the access is refused
	locate func(*directTransfer) (owner *end, key *ib.Key, addr *ib.Addr)
}

func keyedAccesses() []keyedAccess {
	local := func(x *directTransfer) (*end, *ib.Key, *ib.Addr) {
		return x.a, &x.wr.SGEs[0].LKey, &x.wr.SGEs[0].Addr
	}
	remote := func(x *directTransfer) (*end, *ib.Key, *ib.Addr) { return x.b, &x.wr.RKey, &x.wr.RemoteAddr }
	receive := func(x *directTransfer) (*end, *ib.Key, *ib.Addr) { return x.b, &x.recv.LKey, &x.recv.Addr }
	return []keyedAccess{
		{"the source of a send", ib.OpSend, 0, ib.WCLocalProtectionErr, local},
		{"the source of a write", ib.OpWrite, 0, ib.WCLocalProtectionErr, local},
		{"the destination of a read", ib.OpRead, ib.AccessLocalWrite, ib.WCLocalProtectionErr, local},
		{"the target of a write", ib.OpWrite, ib.AccessRemoteWrite, ib.WCRemoteAccessErr, remote},
		{"the target of a write with data", ib.OpWriteImm, ib.AccessRemoteWrite, ib.WCRemoteAccessErr, remote},
		{"the source of a read", ib.OpRead, ib.AccessRemoteRead, ib.WCRemoteAccessErr, remote},
		{"a receive", ib.OpSend, ib.AccessLocalWrite, ib.WCRemoteOpErr, receive},
	}
}

func (r *rig) newDirectTransfer(op ib.WROpcode, tweaks ...tweak) *directTransfer {
	a, b := r.pair(ib.RC, tweaks...)
	establish(a, b)
	if !a.direct(a.request(ib.OpWrite, b, 0)) {
		r.Fatalf("a healthy connection did not go direct")
	}
	a.want(ib.WCSuccess)
	fill(a.buf[:1024], 1)
	fill(b.buf[:1024], 2)
	return &directTransfer{a: a, b: b, wr: a.request(op, b, 8), recv: b.sge(0, 8)}
}

// wantRefused checks that the direct path leaves the transfer alone, and the transport fails it.
func (x *directTransfer) wantRefused(status ib.WCStatus) {
	a, b := x.a, x.b
	a.Helper()
	beforeA, beforeB := bytes.Clone(a.buf), bytes.Clone(b.buf)
	b.recv(0, x.recv)
	if a.direct(x.wr) {
		a.Fatalf("the request went direct")
	}
	a.want()
	b.want()
	a.post(x.wr)
	a.want(status)
	if !bytes.Equal(a.buf, beforeA) || !bytes.Equal(b.buf, beforeB) {
		a.Fatalf("bytes were copied")
	}
}

func TestTheDirectPathChecksEveryKey(t *testing.T) {
	type spoiler func(owner *end, right ib.Access) (ib.Key, ib.Addr)
	spoilers := map[string]spoiler{
		"a wrong key":      func(e *end, _ ib.Access) (ib.Key, ib.Addr) { return e.key + 1, 0 },
		"another PD":       func(e *end, _ ib.Access) (ib.Key, ib.Addr) { return e.keyWith(e.pd+99, allRights), 0 },
		"before the start": func(e *end, _ ib.Access) (ib.Key, ib.Addr) { return e.registerPart().Key(), iova - 1 },
		"past the end":     func(e *end, _ ib.Access) (ib.Key, ib.Addr) { return e.registerPart().Key(), iova + 93 },
		"wrapping around":  func(e *end, _ ib.Access) (ib.Key, ib.Addr) { return e.key, 1<<64 - 4 },
		"a destroyed region": func(e *end, _ ib.Access) (ib.Key, ib.Addr) {
			mr := e.registerPart()
			e.Net.Do(mr.Destroy)
			return mr.Key(), iova
		},
		"an unbound window": func(e *end, _ ib.Access) (ib.Key, ib.Addr) {
			return e.newWindow(ib.WindowType1).Key(), 0
		},
		"a missing right": func(e *end, right ib.Access) (ib.Key, ib.Addr) {
			if right == ib.AccessLocalWrite {
				return e.keyWith(e.pd, ib.AccessRemoteRead), 0
			}
			return e.keyWith(e.pd, allRights&^right), 0
		},
	}
	for _, access := range keyedAccesses() {
		for name, spoil := range spoilers {
			if name == "a missing right" && access.right == 0 {
				continue
			}
			simulate(t, access.name+" with "+name, func(_ *testing.T, r *rig) {
				x := r.newDirectTransfer(access.op)
				owner, key, addr := access.locate(x)
				*key, *addr = spoil(owner, access.right)
				x.wantRefused(access.status)
			})
		}
		simulate(t, access.name+" at the end of a region with an IOVA", func(t *testing.T, r *rig) {
			x := r.newDirectTransfer(access.op)
			owner, key, addr := access.locate(x)
			*key = owner.registerPart().Key()
			*addr = iova + 92
			other := x.a
			if owner == x.a {
				other = x.b
			}
			x.b.recv(0, x.recv)
			if !x.a.direct(x.wr) || !bytes.Equal(owner.buf[192:200], other.buf[:8]) {
				t.Errorf("the two sides hold %x and %x", owner.buf[192:200], other.buf[:8])
			}
		})
	}
}

func TestTheDirectPathChecksTheQPs(t *testing.T) {
	for _, c := range []struct {
		name   string
		op     ib.WROpcode
		adjust tweak
		status ib.WCStatus
	}{
		{"no reads", ib.OpRead, func(_, b *ib.QPAttr) { b.Access = ib.AccessRemoteWrite }, ib.WCRemoteInvalidErr},
		{"max_dest_rd_atomic 0", ib.OpRead, func(_, b *ib.QPAttr) { b.DestRdAtomic = 0 }, ib.WCRemoteInvalidErr},
		{"max_rd_atomic 0", ib.OpRead, func(a, _ *ib.QPAttr) { a.RdAtomic = 0 }, ib.WCLocalQPOpErr},
	} {
		simulate(t, c.name, func(_ *testing.T, r *rig) { r.newDirectTransfer(c.op, c.adjust).wantRefused(c.status) })
	}
	simulate(t, "no remote writes", func(_ *testing.T, r *rig) {
		x := r.newDirectTransfer(ib.OpWrite)
		x.b.modify(ib.QPAttr{State: ib.StateRTS, Access: ib.AccessRemoteRead}, ib.AttrAccess)
		x.wantRefused(ib.WCRemoteInvalidErr)
	})
	simulate(t, "a short receive", func(_ *testing.T, r *rig) {
		x := r.newDirectTransfer(ib.OpSend)
		x.recv.Len--
		x.wantRefused(ib.WCRemoteInvalidErr)
	})
	simulate(t, "an inline read", func(_ *testing.T, r *rig) {
		x := r.newDirectTransfer(ib.OpRead)
		x.wr.Flags |= ib.SendInline
		x.wantRefused(ib.WCLocalQPOpErr)
	})
	simulate(t, "more inline data than the queue takes", func(t *testing.T, r *rig) {
		x := r.newDirectTransfer(ib.OpWrite)
		x.wr.Flags |= ib.SendInline
		x.wr.Inline = make([]byte, x.a.qp.Config().Caps.Inline+1)
		if x.a.direct(x.wr) {
			t.Error("the request went direct")
		}
	})
	simulate(t, "a full receive CQ", func(t *testing.T, r *rig) {
		x := r.newDirectTransfer(ib.OpSend)
		r.do(func() error { return x.b.cq.Resize(1) })
		x.b.recv(0, x.recv)
		x.b.recv(1, x.recv)
		if !x.a.direct(x.wr) || x.a.direct(x.wr) {
			t.Error("only the message whose completion fits should go direct")
		}
	})
}

func TestTheDirectPathLooksLikePackets(t *testing.T) {
	type outcome struct {
		sent, received []ib.WC
		counters       [2]ib.Counters
		psns           [2]ib.PSN
	}
	run := func(r *rig, typ ib.QPType, op ib.WROpcode, n int, direct bool) (o outcome) {
		a, b := r.pair(typ, func(a, _ *ib.QPAttr) {
			a.Path.SL = 2
			a.Path.Global = true
			a.Path.DGID = r.Hosts[1].Devices()[1].Adapter.Port(1).GID()
		})
		establish(a, b)
		fill(a.buf, 1)
		b.recv(7, b.sge(0, n))
		wr := a.request(op, b, n)
		wr.Imm = ib.Immediate{1, 2, 3, 4}
		if !direct {
			a.post(wr)
		} else if !a.direct(wr) {
			r.Fatalf("the request did not go direct")
		}
		if !bytes.Equal(a.buf[:n], b.buf[:n]) || b.buf[n] != 0 {
			r.Fatalf("the bytes differ")
		}
		o = outcome{sent: a.poll(), received: b.poll(), counters: [2]ib.Counters{a.counters(), b.counters()}}
		r.Net.Do(func() { o.psns = [2]ib.PSN{a.qp.Query().SendPSN, b.qp.Query().RecvPSN} })
		return o
	}
	ops := []ib.WROpcode{ib.OpWrite, ib.OpWriteImm, ib.OpSend, ib.OpSendImm}
	for typ, ops := range map[ib.QPType][]ib.WROpcode{ib.UC: ops, ib.RC: append(slices.Clone(ops), ib.OpRead)} {
		for _, op := range ops {
			for _, n := range []int{0, 5, 1025, 256 << 10, 300<<10 + 1} {
				simulate(t, fmt.Sprint(typ, op, n), func(t *testing.T, r *rig) {
					packets := run(r, typ, op, n, false)
					direct := run(newRig(t), typ, op, n, true)
					if !reflect.DeepEqual(packets, direct) {
						t.Errorf("as packets: %+v\ndirect: %+v", packets, direct)
					}
				})
			}
		}
	}
}

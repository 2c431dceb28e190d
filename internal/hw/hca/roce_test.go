package hca_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// The entries of a RoCE port's GID table.
const (
	linkLocalV1 uint8 = iota
	linkLocalV2
	ipv4V1
	ipv4V2
	ipv6V1
	ipv6V2
	firstFreeGID
)

// simulateRoCE runs a test in simulated time, with two ends on RoCE whose QPs are in Reset.
func simulateRoCE(t *testing.T, typ ib.QPType, test func(t *testing.T, a, b *end)) {
	synctest.Test(t, func(t *testing.T) {
		description, err := topology.FatTree(2, 2)
		if err != nil {
			t.Fatal(err)
		}
		if err := description.UseEthernet(); err != nil {
			t.Fatal(err)
		}
		r := newRigOf(t, description)
		test(t, r.newEnd(0, typ), r.newEnd(1, typ))
	})
}

// rocePath returns the path from an entry of a port's GID table to one of a peer's.
func rocePath(from uint8, peer *end, to uint8) ib.Path {
	return ib.Path{Port: 1, Global: true, HopLimit: 64, SGIDIndex: from, DGID: peer.port.GIDEntry(to).GID}
}

func withPaths(ofA, ofB ib.Path) tweak {
	return func(a, b *ib.QPAttr) {
		a.Path = ofA
		b.Path = ofB
	}
}

func TestRoCECarriesDataOverAFaultyLink(t *testing.T) {
	const size = 200_000
	for index := range firstFreeGID {
		simulateRoCE(t, ib.RC, func(t *testing.T, a, b *end) {
			connect(a, b, withPaths(rocePath(index, b, index), rocePath(index, a, index)))
			a.impair(fabric.Impairment{Loss: 0.02, Corrupt: 0.02, Rand: rand.New(rand.NewPCG(1, 2))})
			fill(a.buf[:size], index)
			a.post(a.request(ib.OpWrite, b, size))
			elapse(time.Minute)
			a.want(ib.WCSuccess)
			a.wantCause("dropped a damaged packet")
			if !bytes.Equal(a.buf, b.buf) {
				t.Errorf("from GID %d, other bytes have arrived", index)
			}
		})
	}
}

func TestRoCERefusesWrongPaths(t *testing.T) {
	simulateRoCE(t, ib.UD, func(t *testing.T, a, b *end) {
		stranger := rocePath(ipv4V2, b, ipv4V2)
		stranger.DGID = ib.GIDOf(netip.MustParseAddr("192.0.2.1"))
		for _, c := range []struct {
			path  ib.Path
			errno syscall.Errno
			says  string
		}{
			{ib.Path{Port: 1, DLID: 1}, syscall.EINVAL, "needs a GRH"},
			{rocePath(64, b, ipv4V2), syscall.EINVAL, "sgid_index"},
			{rocePath(firstFreeGID, b, ipv4V2), syscall.ENODATA, "empty entry"},
			{rocePath(ipv4V2, b, ipv6V2), syscall.EINVAL, "both must be IPv4"},
			{rocePath(ipv6V2, b, firstFreeGID), syscall.EINVAL, "the dgid is 0"},
			{stranger, syscall.ETIMEDOUT, "no Ethernet port has the address 192.0.2.1"},
		} {
			err := a.try(func() error {
				_, err := a.adapter.NewAH(a.pd, c.path)
				return err
			})
			if !errors.Is(err, c.errno) || !strings.Contains(err.Error(), c.says) {
				t.Errorf("%+v gives %v, want %v with %q", c.path, err, c.errno, c.says)
			}
		}
	})
}

func TestARoCEQPTakesPacketsOnlyByItsPath(t *testing.T) {
	for _, c := range []struct {
		own, peer uint8 // the receiver's path; the sender's joins the two ipv6V2
		says      string
	}{
		{own: ipv6V1, peer: ipv6V1, says: "both ends must use the same version"},
		{own: ipv6V2, peer: linkLocalV2, says: "takes packets only from that address"},
		{own: linkLocalV2, peer: ipv6V2, says: "takes packets only for that address"},
	} {
		simulateRoCE(t, ib.RC, func(_ *testing.T, a, b *end) {
			connect(a, b, withPaths(rocePath(ipv6V2, b, ipv6V2), rocePath(c.own, a, c.peer)))
			a.post(a.request(ib.OpWrite, b, 8))
			elapse(time.Minute)
			a.want(ib.WCRetryExceededErr)
			a.wantCause(c.says)
		})
	}
}

func TestARoCEDatagramTellsTheWayBack(t *testing.T) {
	for index := range firstFreeGID {
		simulateRoCE(t, ib.UD, func(t *testing.T, a, b *end) {
			connect(a, b)
			b.recv(1, b.sge(0, wire.GRHSize+8))
			to := ib.Destination{AH: a.newAH(rocePath(index, b, index)), QPN: b.qp.Num(), QKey: testQKey}
			a.post(ib.SendWR{Op: ib.OpSend, SGEs: []ib.SGE{a.sge(0, 8)}, To: to})
			back := b.port.PathBack(&b.want(ib.WCSuccess)[0], b.buf)
			if back.SL != 0 || back.SGIDIndex != index || back.DGID != a.port.GIDEntry(index).GID {
				t.Errorf("the way back to GID %d is %+v", index, back)
			}
		})
	}
}

func TestAConnectionEndsWithItsAddress(t *testing.T) {
	for side, says := range []string{"has been removed", "no port has that address any more"} {
		simulateRoCE(t, ib.RC, func(_ *testing.T, a, b *end) {
			connect(a, b, withPaths(rocePath(ipv4V2, b, ipv4V2), rocePath(ipv4V2, a, ipv4V2)))
			for range 20 { // enough for a grant
				a.post(a.request(ib.OpWrite, b, 8))
			}
			a.want(slices.Repeat([]ib.WCStatus{ib.WCSuccess}, 20)...)
			a.Net.Do(func() { []*end{a, b}[side].port.SetAddresses(nil) })
			a.post(a.request(ib.OpWrite, b, 8))
			elapse(time.Minute)
			a.want(ib.WCRetryExceededErr)
			a.wantCause(says)
		})
	}
}

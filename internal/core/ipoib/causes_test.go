package ipoib_test

import (
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/verbena-ib/verbena/internal/cluster"
)

func TestWaitsAndDropsHaveCauses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, cluster.Options{})
		child := r.find("a/y", 0x10)
		toNobody := ipv4Packet(netip.MustParseAddr("10.1.0.1"), netip.MustParseAddr("10.1.0.99"), 0)
		childSends := func(packet []byte) { r.Net.Do(func() { send(child, packet) }) }
		r.WantWait("for a/y/1 to be put in partition 0x8010")
		r.Change(func() { r.addPartition("a", "b") })
		if !r.carries(child, r.find("b/y", 0x10), 60000) {
			t.Fatal("the children carry nothing")
		}
		r.WantQuiet()

		for range 70 {
			childSends(toNobody)
		}
		time.Sleep(time.Second)
		r.WantWait("has waited 1 s for an answer to its ARP request for 10.1.0.99")
		r.WantCause("repeated its ARP request for 10.1.0.99")
		r.WantCause("at most 64 may wait")
		time.Sleep(time.Minute)
		r.WantCause("nobody in partition 0x8010 has the address 10.1.0.99")
		r.WantCause("dropped a packet: it has found no way to 10.1.0.99")
		r.WantNoWaits()

		childSends([]byte{0x99})
		r.WantCause("only IPv4 and IPv6")
		r.Change(func() { child.Port.SetCut(true) })
		childSends(toNobody)
		r.WantCause("it has no carrier, and waits for a/y/1 to become active")
	})
}

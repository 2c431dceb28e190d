package ipoib_test

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/verbena-ib/verbena/internal/cluster"
	. "github.com/verbena-ib/verbena/internal/core/ipoib"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
)

func TestWaitsAndDropsHaveCauses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, cluster.Options{})
		child := r.find("a/y", 0x10)
		toNobody := slices.Concat([]byte{0x45, 11: 0}, []byte{10, 1, 0, 1}, []byte{10, 1, 0, 99})
		send := func(packet []byte) {
			r.Net.Do(func() { child.Send(copy(child.Frame().Packet(), packet), Checksum{}) })
		}
		r.WantWait("for a/y/1 to be put in partition 0x8010")
		r.Change(func() {
			Must(0, r.AddPartition(cluster.Partition{Name: "p", PKey: 0x10, IPoIB: true, Full: []string{"a", "b"}}))
		})
		if !r.carries(child, r.find("b/y", 0x10), 60000) {
			t.Fatal("the children carry nothing")
		}
		r.WantQuiet()

		for range 70 {
			send(toNobody)
		}
		time.Sleep(time.Second)
		r.WantWait("has waited 1 s for an answer to its ARP request for 10.1.0.99")
		r.WantCause("repeated its ARP request for 10.1.0.99")
		r.WantCause("at most 64 may wait")
		time.Sleep(time.Minute)
		r.WantCause("nobody in partition 0x8010 has the address 10.1.0.99")
		r.WantCause("dropped a packet: it has found no way to 10.1.0.99")
		r.WantNoWaits()

		send([]byte{0x99})
		r.WantCause("only IPv4 and IPv6")
		r.Change(func() { child.Port.SetCut(true) })
		send(toNobody)
		r.WantCause("it has no carrier, and waits for a/y/1 to become active")
	})
}

package ipoib_test

import (
	"errors"
	"net/netip"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/verbena-ib/verbena/internal/cluster"
	. "github.com/verbena-ib/verbena/internal/core/ipoib"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
)

func TestNamedChildrenMayShareAKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, cluster.Options{})
		parent, sibling, far := r.find("a/y", 0), r.find("a/y", 0x10), r.find("b/y", 0x10)
		addresses := []netip.Prefix{netip.MustParsePrefix("10.1.0.3/24")}
		var named *Interface
		r.Change(func() {
			r.addPartition("a", "b")
			named = Must(parent.AddChild(Config{Name: "blue", PKey: 0x10, Addresses: addresses}))
			if named.Name != "blue" || named.Parent() != parent || parent.Parent() != nil {
				t.Errorf("%v is the child of %v", named, named.Parent())
			}
		})
		time.Sleep(10 * time.Second)
		if !r.carries(far, named, 100) || !r.carries(named, sibling, 100) {
			t.Error("the named child is out of reach")
		}

		r.Change(func() {
			Must(0, parent.RemoveChild(0x10))
			if err := parent.RemoveChild(0x10); !errors.Is(err, syscall.ENODEV) {
				t.Errorf("removing the named child by its key gave %v", err)
			}
			far.SetConnected(false) // so that it has to ask the broadcast group again
		})
		if !r.carries(far, named, 100) {
			t.Error("the named child has left the broadcast group with its sibling")
		}
	})
}

func TestNeighboursAreListedAndGoStale(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, cluster.Options{})
		near, far := r.find("a/x", 0), r.find("b/x", 0)
		time.Sleep(10 * time.Second)
		r.carries(near, far, 100)
		for _, stale := range []bool{false, true} {
			r.Net.Do(func() {
				want := Neighbour{IP: far.Link.Addresses()[0].Addr(), Link: far.Address(), Stale: stale}
				if got := near.Neighbours(); !slices.Equal(got, []Neighbour{want}) {
					t.Errorf("the neighbours are %v, want %v", got, want)
				}
			})
			time.Sleep(time.Minute)
		}
	})
}

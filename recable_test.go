package verbena_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/verbena-ib/verbena"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
	"github.com/verbena-ib/verbena/verbs"
)

func TestAConnectionOutlivesAMoveOfItsCable(t *testing.T) {
	simulate(t, func(t *testing.T, f *verbena.Fabric) {
		write := writer(t, f, 0)
		ok(t, f.AddSwitch("leaf", verbena.SwitchConfig{Ports: 4}), f.AddCable("leaf", "switch1"))
		ok(t, f.MoveCable("switch1/3", "leaf"), write())
		ok(t, f.RemoveCable("leaf/1"), f.AddCable("leaf/4", "switch1"), write())
		ok(t, f.RemoveSwitch("leaf"))
		if write() == nil {
			t.Error("a write has arrived without a cable")
		}
	})
}

func TestARemovedHostsDevicesFailAndANewOneWorks(t *testing.T) {
	simulate(t, func(t *testing.T, f *verbena.Fabric) {
		write := writer(t, f, 0)
		d := Must(f.Host("node2").Open(""))
		defer d.Close()
		ok(t, f.RemoveHost("node2"))
		if _, err := d.NewPD(); !errors.Is(err, verbs.ErrRemoved) {
			t.Errorf("a device of the host gives %v", err)
		}
		if write() == nil {
			t.Error("a write has reached the host")
		}
		ok(t, f.AddHost("node2", verbena.HostConfig{Adapters: 1, Rate: "4xFDR", GUIDs: []verbs.GUID{0x77}}))
		ok(t, writer(t, f, 0)())
		if ports := Must(f.Ports("0x77")); len(ports) != 1 || ports[0].Place != "node2/hca0/1" {
			t.Errorf("the GUID is that of %v", ports)
		}
	})
}

func TestWhatACableHeldIsLostWithIt(t *testing.T) {
	simulate(t, func(t *testing.T, f *verbena.Fabric) {
		qps, _ := pair(t, f, 0)
		ok(t, f.Impair("node2/hca0", verbena.Impairment{Delay: 10 * time.Millisecond}))
		ok(t, qps[0].PostSend(verbs.Send{Op: verbs.OpWrite}))
		ok(t, f.RemoveCable("node2/hca0"), f.AddCable("node2/hca0", "switch1/9"))
		before := Must(f.Ports("node2/hca0"))[0].ReceivedBytes
		time.Sleep(20 * time.Millisecond)
		if after := Must(f.Ports("node2/hca0"))[0].ReceivedBytes; after != before {
			t.Errorf("%d bytes have arrived by the old cable", after-before)
		}
		Must(qps[0].Config().CQ.Next(t.Context())) // it is sent again
	})
}

func TestDiffComparesWithAFile(t *testing.T) {
	simulate(t, func(t *testing.T, f *verbena.Fabric) {
		dump := filepath.Join(t.TempDir(), "dump")
		ok(t, os.WriteFile(dump, Must(f.Topology(verbena.IBNetDiscover)), 0o600), f.MoveCable("switch1/1", "switch1/7"))
		want := verbena.Difference{
			Kind: verbena.DiffMoved, Place: "node1/hca0/1", Peer: "switch1/7",
			Expected: "switch1/1", Found: "switch1/7",
			Text: "moved cable node1/hca0/1: it leads to switch1/7, not switch1/1",
		}
		if got := Must(f.Diff(dump)); len(got) != 1 || got[0] != want {
			t.Errorf("the differences are %#v", got)
		}
	})
}

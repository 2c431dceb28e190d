package rdmacm_test

import (
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/verbena-ib/verbena/internal/config/fault"
	"github.com/verbena-ib/verbena/internal/core/device"
	. "github.com/verbena-ib/verbena/internal/core/rdmacm"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
	"github.com/verbena-ib/verbena/internal/wire"
)

// Only an orderly removal tells the peer, or the subnet administrator.
func TestWhatPeersHearOfARemoval(t *testing.T) {
	for name, f := range map[string]fault.Fault{
		"orderly":  {Action: fault.Disable, Place: "a", Orderly: true},
		"surprise": {Action: fault.Disable, Place: "a"},
		"crash":    {Action: fault.HostDown, Place: "a"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { testRemoval(t, f) })
		})
	}
}

func testRemoval(t *testing.T, removal fault.Fault) {
	f := FromYAML(t, Ring)
	_, nextChild := listen(f)
	client := route(f, "a", "b").connect(0x11)
	server := nextChild()
	server.accept(0x22)
	client.want(ConnectResponse)
	client.confirm()
	server.want(Established)

	member := &user{f: f}
	own := addressOf(f, "a")
	member.do(func() error {
		member.ID = f.ByAddress(f.Hosts[0]).NewID(device.Owner{}, SpaceUDP, wire.UD, member.handle)
		return member.Bind(own)
	})
	member.do(func() error {
		_, err := member.Join(AddrOf(netip.MustParseAddrPort("239.1.2.3:0")), wire.FullMember)
		return err
	})
	member.want(MulticastJoin)

	hasLeft := false
	f.FilterMADs("s/0", func(m *wire.MAD) int {
		hasLeft = hasLeft || m.Method() == wire.MethodDelete && m.Attribute() == wire.AttrMCMemberRecord
		return 1
	})
	f.Change(func() { Must(0, f.Apply(removal)) })
	client.want(DeviceRemoval)
	member.want(DeviceRemoval)
	time.Sleep(time.Hour)
	e, hasHeard := server.nextEvent()
	if hasHeard != removal.Orderly || hasHeard && e.Type != Disconnected {
		t.Errorf("the peer got %+v (%v)", e, hasHeard)
	}
	f.Net.Do(func() {
		if hasLeft != removal.Orderly {
			t.Errorf("the group was left: %v", hasLeft)
		}
	})
}

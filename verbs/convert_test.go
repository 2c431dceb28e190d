package verbs

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/verbena-ib/verbena/internal/ib"
)

func samplePath(port PortNum) Path {
	return Path{
		Port:         port,
		LID:          2,
		SL:           3,
		PathBits:     4,
		StaticRate:   5,
		Global:       true,
		GID:          GID{6},
		GIDIndex:     7,
		HopLimit:     8,
		TrafficClass: 9,
		FlowLabel:    10,
	}
}

func TestEveryAttributeSurvivesConversion(t *testing.T) {
	a := Attr{
		State:         StateSQD,
		NotifyDrained: true,
		Rights:        RemoteRead,
		Port:          1,
		PKeyIndex:     11,
		QKey:          12,
		Path:          samplePath(1),
		MTU:           2048,
		PeerQP:        13,
		RecvPSN:       14,
		SendPSN:       15,
		ReadsIn:       16,
		ReadsOut:      17,
		Timeout:       4096 * time.Nanosecond << 5,
		RNRWait:       640 * time.Microsecond,
		Retries:       6,
		RNRRetries:    7,
		Migration:     Armed,
		Alternate:     Alternate{Path: samplePath(2), PKeyIndex: 18, Timeout: 4096 * time.Nanosecond << 9},
	}
	internal := a.internal()
	if back := attrOf(&internal); back != a || internal.Alt.Port != 2 {
		t.Errorf("%+v became %+v, and then %+v", a, internal, back)
	}
}

func TestTimesAreRoundedUp(t *testing.T) {
	const unit = 4096 * time.Nanosecond
	timeouts := map[time.Duration]ib.AckTimeout{
		-1: 0, 0: 0, 1: 1, unit << 14: 14, unit<<14 + 1: 15, 100 * time.Hour: 31,
	}
	for d, want := range timeouts {
		if got := ackTimeout(d); got != want {
			t.Errorf("a timeout of %v has the code %d, and not %d", d, got, want)
		}
	}
	waits := map[time.Duration]ib.RNRTimer{0: 1, 640 * time.Microsecond: 12, 641 * time.Microsecond: 13, time.Hour: 0}
	for d, want := range waits {
		if got := rnrTimer(d); got != want {
			t.Errorf("an RNR wait of %v has the code %d, and not %d", d, got, want)
		}
	}
}

// The package converts these by their numbers alone.
func TestConstantsHaveLinuxsValues(t *testing.T) {
	for _, pair := range [][2]uint32{
		{uint32(AttrRights), uint32(ib.AttrAccess)},
		{uint32(AttrReadsIn), uint32(ib.AttrDestRdAtomic)},
		{uint32(AttrPeerQP), uint32(ib.AttrDestQP)},
		{uint32(EventRemoved), uint32(ib.EventDeviceFatal)},
		{uint32(EventGIDChange), uint32(ib.EventGIDChange)},
		{uint32(BindWindows), uint32(ib.AccessWindowBind)},
		{uint32(StateError), uint32(ib.StateError)},
		{uint32(ReceiverNotReadyError), uint32(ib.WCRNRRetryExceededErr)},
		{uint32(MulticastQP), uint32(ib.MulticastQPN)},
	} {
		if pair[0] != pair[1] {
			t.Errorf("%#x is not %#x", pair[0], pair[1])
		}
	}
}

func TestEveryConstantHasAName(t *testing.T) {
	for e := range EventGIDChange + 1 {
		if e.String() == "" {
			t.Errorf("event %d has none", e)
		}
	}
	for op := range OpSendInvalidate + 1 {
		if op.String() == "" {
			t.Errorf("operation %d has none", op)
		}
	}
	if names := allAttrs.String() + allRights.String(); strings.Contains(names, "0x") {
		t.Errorf("some bits have none: %s", names)
	}
}

func TestAWindowsKeyWrapsWithinItsTag(t *testing.T) {
	if got := nextKey(0x1234ff); got != 0x123400 {
		t.Errorf("the next key is %v", got)
	}
}

func TestThePathBackOnRoCE(t *testing.T) {
	gid := func(ip string) GID { return netip.MustParseAddr(ip).As16() }
	v6Source := gid("2001:db8::7")
	ipv6 := make([]byte, GRHSize)
	copy(ipv6, []byte{0x62, 0x01, 0x23, 0x45})
	copy(ipv6[8:], v6Source[:])
	ipv4 := append([]byte(strings.Repeat("\xaa", 20)), make([]byte, 20)...) // the first half is undefined
	copy(ipv4[20:], []byte{0x45, 0x20, 12: 192, 0, 2, 7})

	for _, c := range []struct {
		own    GID
		buffer []byte
		want   Path
	}{
		{gid("192.0.2.1"), ipv4, Path{GID: gid("192.0.2.7")}},
		{gid("2001:db8::1"), ipv6, Path{GID: v6Source, FlowLabel: 0x12345}},
	} {
		c.want.Port = 1
		c.want.Global = true
		c.want.GIDIndex = 3
		c.want.HopLimit = 0xff
		c.want.TrafficClass = 0x20
		port := Port{Ethernet: true, GID: c.own, GIDIndex: 3}
		if got := senderPath(&Completion{hasGRH: true, sl: 2}, c.buffer, 1, &port); got != c.want {
			t.Errorf("the path is %+v, and not %+v", got, c.want)
		}
	}
}

func TestWhichGIDsAreMulticast(t *testing.T) {
	for ip, want := range map[string]bool{"ff12::1": true, "239.1.2.3": true, "fe80::1": false, "192.0.2.1": false} {
		if got := GID(netip.MustParseAddr(ip).As16()).isMulticast(); got != want {
			t.Errorf("%s: got %v", ip, got)
		}
	}
}

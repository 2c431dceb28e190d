//go:build linux

package rtnl

import (
	"bytes"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/core/ipoib"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/abi"
)

const childIndex = 5

func child() Link {
	return Link{
		Address:   ipoib.LinkAddress{Connected: true, QPN: 0x123, GID: ib.GID{0xfe, 0x80, 15: 1}},
		Broadcast: ipoib.LinkAddress{QPN: ib.MulticastQPN, GID: ib.BroadcastGID(0x8010)},
		Parent:    2,
		PKey:      0x8010,
		Mode:      Connected,
	}
}

func describeChild(index Index) (Link, bool) { return child(), index == childIndex }

// briefAttributes are those that the kernel gives in the family AF_INET6.
func briefAttributes() attributes {
	return attributes{}.with(unix.IFLA_IFNAME, cString("blue")).with(unix.IFLA_ADDRESS, make([]byte, 6))
}

// fullAttributes are some of those that the kernel gives for a device of a kind.
func fullAttributes(kind string) attributes {
	var data attributes
	for typ := range uint16(5) {
		data = data.with(3+typ, []byte{1})
	}
	attrs := briefAttributes().with(unix.IFLA_BROADCAST, make([]byte, 6))
	attrs = attrs.with(unix.IFLA_MAP, make([]byte, 32))
	attrs = attrs.with(unix.IFLA_STATS, make([]byte, 96))
	return attrs.with(unix.IFLA_LINKINFO, linkInfo(kind, data))
}

func description(index int32, attrs attributes) message {
	const flags = unix.IFF_UP | unix.IFF_POINTOPOINT | unix.IFF_NOARP
	return build(unix.RTM_NEWLINK, 0, unix.IfInfomsg{Type: unix.ARPHRD_ETHER, Index: index, Flags: flags}, attrs)
}

func rewritten(t *testing.T, m message) linkMessage {
	t.Helper()
	Rewrite(m, describeChild)
	l, ok := parseLinkMessage(m)
	if !ok || l.Type != unix.ARPHRD_INFINIBAND || l.Flags != unix.IFF_UP|unix.IFF_BROADCAST {
		t.Fatalf("the message has become %+v", l)
	}
	return l
}

func wantValue(t *testing.T, attrs attributes, typ uint16, want []byte) {
	t.Helper()
	if got, _ := attrs.find(typ); !bytes.Equal(got, want) {
		t.Errorf("attribute %d is %x, want %x", typ, got, want)
	}
}

func TestATUNDeviceBecomesIPoIB(t *testing.T) {
	l := rewritten(t, description(childIndex, fullAttributes(kindTUN)))
	wantValue(t, l.attrs, unix.IFLA_IFNAME, cString("blue"))
	wantValue(t, l.attrs, unix.IFLA_STATS, make([]byte, 96))
	wantValue(t, l.attrs, unix.IFLA_ADDRESS, child().Address.Bytes())
	wantValue(t, l.attrs, unix.IFLA_BROADCAST, child().Broadcast.Bytes())
	wantValue(t, l.attrs, unix.IFLA_LINK, abi.Encode(int32(2)))
	wantValue(t, l.info, unix.IFLA_INFO_KIND, cString("ipoib"))
	data, _ := l.info.find(unix.IFLA_INFO_DATA)
	details, _ := parseAttributes(data)
	wantValue(t, details, unix.IFLA_IPOIB_PKEY, abi.Encode(uint16(0x8010)))
	wantValue(t, details, unix.IFLA_IPOIB_MODE, abi.Encode(uint16(1)))
}

func TestAMessageWithoutRoomLosesItsEthernetAddress(t *testing.T) {
	l := rewritten(t, description(childIndex, briefAttributes()))
	wantValue(t, l.attrs, unix.IFLA_ADDRESS, nil)
	wantValue(t, l.attrs, unix.IFLA_LINK, abi.Encode(int32(2)))
}

func TestOtherMessagesStayAsTheyAre(t *testing.T) {
	whole := description(childIndex, fullAttributes(kindTUN))
	elsewhere := fullAttributes(kindTUN).with(unix.IFLA_TARGET_NETNSID, make([]byte, 4))
	for name, m := range map[string]message{
		"another TUN device":   description(childIndex+1, fullAttributes(kindTUN)),
		"an index used again":  description(childIndex, fullAttributes("veth")),
		"in another namespace": description(childIndex, elsewhere),
		"an address":           build(unix.RTM_NEWADDR, 0, unix.IfAddrmsg{Index: childIndex}, briefAttributes()),
		"cut short":            whole[:len(whole)-1],
	} {
		before := slices.Clone(m)
		Rewrite(m, describeChild)
		if !bytes.Equal(m, before) {
			t.Errorf("%s: the message has changed", name)
		}
	}
}

// FuzzRewrite requires that every message keeps its header, and stays well formed if it was.
func FuzzRewrite(f *testing.F) {
	full := description(childIndex, fullAttributes(kindTUN))
	f.Add([]byte(slices.Concat(full, description(childIndex, briefAttributes()), full)))
	f.Fuzz(func(t *testing.T, before []byte) {
		after := slices.Clone(before)
		Rewrite(after, func(Index) (Link, bool) { return child(), true })
		was := slices.Collect(messages(before))
		is := slices.Collect(messages(after))
		if len(is) != len(was) {
			t.Fatalf("%d messages have become %d", len(was), len(is))
		}
		for i := range was {
			_, parsed := parseLinkMessage(was[i])
			_, parses := parseLinkMessage(is[i])
			if is[i].header() != was[i].header() || parsed != parses {
				t.Errorf("%x has become %x", was[i], is[i])
			}
		}
	})
}

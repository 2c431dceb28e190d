//go:build linux

package rtnl

import (
	"errors"
	"net/netip"
	"reflect"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/core/ipoib"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/abi"
)

// addLink returns a request for a link of a kind, with some common attributes and some of the kind's.
func addLink(kind string, common, details attributes) message {
	const flags = unix.NLM_F_REQUEST | unix.NLM_F_ACK | unix.NLM_F_CREATE | unix.NLM_F_EXCL
	attrs := common.with(unix.IFLA_LINKINFO, linkInfo(kind, details))
	return build(unix.RTM_NEWLINK, flags, unix.IfInfomsg{Flags: unix.IFF_UP, Change: unix.IFF_UP}, attrs)
}

func listNeighbours(family uint8, attrs attributes) message {
	return build(unix.RTM_GETNEIGH, unix.NLM_F_REQUEST|unix.NLM_F_DUMP, unix.NdMsg{Family: family}, attrs)
}

func one(typ uint16, value []byte) attributes { return attributes{}.with(typ, value) }

func TestAddingAChild(t *testing.T) {
	common := one(unix.IFLA_IFNAME, cString("blue")).with(unix.IFLA_LINK, abi.Encode(int32(2)))
	request := ParseRequests(addLink(kindIPoIB, common, child().details()))[0]
	want := &SetLink{
		Target: Target{Name: "blue"}, Create: true, Exclusive: true, Up: new(true),
		Parent: new(Index(2)), PKey: new(ib.PKey(0x8010)), Mode: new(Connected), UserMulticast: new(uint16(0)),
	}
	if !reflect.DeepEqual(request.Op, want) {
		t.Errorf("the request is %+v, want %+v", request.Op, want)
	}
	reply := message(request.Acknowledgement(unix.EEXIST))
	AddressTo(reply, 9)
	header := reply.header()
	body := abi.Decode[unix.NlMsgerr](reply.payload())
	if header.Type != unix.NLMSG_ERROR || header.Seq != sequence || header.Pid != 9 || body.Error != -17 {
		t.Errorf("the reply is %+v, %+v", header, body)
	}
}

func TestBadLinkRequests(t *testing.T) {
	for _, c := range []struct {
		common, details attributes
		want            unix.Errno
	}{
		{details: one(unix.IFLA_IPOIB_MODE, abi.Encode(uint16(2))), want: unix.EINVAL},
		{details: one(unix.IFLA_IPOIB_PKEY, []byte{1}), want: unix.ERANGE},
		{common: one(unix.IFLA_IFNAME, cString("sixteen-letters!")), want: unix.ERANGE},
		{common: one(unix.IFLA_NET_NS_FD, make([]byte, 4)), want: unix.EOPNOTSUPP},
	} {
		op := ParseRequests(addLink(kindIPoIB, c.common, c.details))[0].Op.(*SetLink)
		if !errors.Is(op.Err, c.want) {
			t.Errorf("%v and %v gave %v, want %v", c.common, c.details, op.Err, c.want)
		}
	}
}

func TestRequestsThatAreTheKernelsAlone(t *testing.T) {
	for name, m := range map[string]message{
		"another kind":      addLink("veth", nil, nil),
		"another namespace": addLink(kindIPoIB, one(unix.IFLA_TARGET_NETNSID, make([]byte, 4)), nil),
		"no request":        description(childIndex, fullAttributes(kindIPoIB)),
		"a bridge's ports":  listNeighbours(unix.AF_UNSPEC, one(unix.NDA_MASTER, make([]byte, 4))),
	} {
		if got := ParseRequests(m); got != nil {
			t.Errorf("%s: parsed as %+v", name, got)
		}
	}
}

func TestNeighboursAreFilteredAndFitAPage(t *testing.T) {
	const count = 200
	request := listNeighbours(unix.AF_INET, one(unix.NDA_IFINDEX, abi.Encode(int32(2))))
	list := ParseRequests(request)[0].Op.(*ListNeighbours)
	v4 := ipoib.Neighbour{IP: netip.MustParseAddr("10.0.0.1"), Link: child().Address}
	var datagrams [][]byte
	for range count {
		datagrams = list.Append(datagrams, 2, v4)
		datagrams = list.Append(datagrams, 3, v4)
		datagrams = list.Append(datagrams, 2, ipoib.Neighbour{IP: netip.IPv6Loopback()})
	}
	listed := 0
	for _, datagram := range datagrams {
		listed += len(slices.Collect(messages(datagram)))
		if len(datagram) > 4096 {
			t.Errorf("a datagram has %d bytes", len(datagram))
		}
	}
	if listed != count {
		t.Errorf("%d neighbours are listed, want %d", listed, count)
	}
}

// FuzzParseRequests requires that a refusal of any request is one message, which answers it.
func FuzzParseRequests(f *testing.F) {
	f.Add([]byte(addLink(kindIPoIB, briefAttributes(), child().details())))
	destination := one(unix.NDA_DST, make([]byte, 4))
	f.Add([]byte(slices.Concat(
		listNeighbours(unix.AF_INET6, nil),
		build(unix.RTM_DELLINK, unix.NLM_F_REQUEST, unix.IfInfomsg{}, briefAttributes()),
		build(unix.RTM_DELNEIGH, unix.NLM_F_REQUEST, unix.NdMsg{Family: unix.AF_INET}, destination),
	)))
	f.Fuzz(func(t *testing.T, datagram []byte) {
		for _, r := range ParseRequests(datagram) {
			replies := slices.Collect(messages(r.Acknowledgement(unix.EINVAL)))
			if len(replies) != 1 || replies[0].header().Seq != message(r.Bytes()).header().Seq {
				t.Errorf("%x is answered by %x", r.Bytes(), replies)
			}
		}
	})
}

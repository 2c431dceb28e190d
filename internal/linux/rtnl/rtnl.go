//go:build linux

// Package rtnl reads and writes the messages of NETLINK_ROUTE that concern IPoIB. The kernel knows
// an IPoIB interface only as a TUN device. So what it says of one is rewritten on the way to a
// program, and the requests that it could not serve are picked out on the way from one. This
// corresponds to ulp/ipoib/ipoib_netlink.c in Linux.
//
// The package has no state and makes no system calls. Start reading at [Rewrite] and [ParseRequests].
package rtnl

import (
	"iter"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/abi"
)

// Index is an interface's index in its network namespace.
type Index int32

// PortID is the address of a netlink socket.
type PortID uint32

// message is a netlink message that has at least a header. It aliases its datagram.
type message []byte

func (m message) header() unix.NlMsghdr { return abi.Decode[unix.NlMsghdr](m) }
func (m message) payload() []byte       { return m[unix.NLMSG_HDRLEN:] }

// align rounds a size up as netlink does, for both messages and attributes.
func align(size int) int { return (size + unix.NLMSG_ALIGNTO - 1) &^ (unix.NLMSG_ALIGNTO - 1) }

// messages yields those of a datagram. Like the kernel, it stops at one that is malformed or cut short.
func messages(datagram []byte) iter.Seq[message] {
	return func(yield func(message) bool) {
		for rest := datagram; len(rest) >= unix.NLMSG_HDRLEN; {
			length := int(message(rest).header().Len)
			if length < unix.NLMSG_HDRLEN || length > len(rest) || !yield(rest[:length:length]) {
				return
			}
			rest = rest[min(len(rest), align(length)):]
		}
	}
}

// newMessage returns a message with a header, whose length it fills in.
func newMessage(header unix.NlMsghdr, payload []byte) message {
	header.Len = uint32(unix.NLMSG_HDRLEN + len(payload))
	return append(abi.Encode(header), payload...)
}

// AddressTo says in each message of a datagram which socket has asked for it.
func AddressTo(datagram []byte, to PortID) {
	for m := range messages(datagram) {
		header := m.header()
		header.Pid = uint32(to)
		copy(m, abi.Encode(header))
	}
}

// attributes is a list of netlink attributes, in order.
type attributes []netlink.Attribute

// typeOf returns an attribute's type, without the flags that share its field.
func typeOf(a netlink.Attribute) uint16 {
	return a.Type &^ (unix.NLA_F_NESTED | unix.NLA_F_NET_BYTEORDER)
}

func parseAttributes(b []byte) (attributes, error) { return netlink.UnmarshalAttributes(b) }

// find returns the value of an attribute. As in the kernel, the last one of a type counts.
func (all attributes) find(typ uint16) (value []byte, found bool) {
	for _, a := range all {
		if typeOf(a) == typ {
			value, found = a.Data, true
		}
	}
	return value, found
}

func (all attributes) has(typ uint16) bool {
	_, found := all.find(typ)
	return found
}

// text returns the value of an attribute that is a string, or "".
func (all attributes) text(typ uint16) string {
	value, _ := all.find(typ)
	return unix.ByteSliceToString(value)
}

// without returns the attributes of all types but one.
func (all attributes) without(typ uint16) (rest attributes) {
	for _, a := range all {
		if typeOf(a) != typ {
			rest = append(rest, a)
		}
	}
	return rest
}

// with returns the attributes, with one more in place of any of its type.
func (all attributes) with(typ uint16, value []byte) attributes {
	return append(all.without(typ), netlink.Attribute{Type: typ, Data: value})
}

// size returns the length of the attributes' encoding.
func (all attributes) size() (size int) {
	for _, a := range all {
		size += unix.NLA_HDRLEN + align(len(a.Data))
	}
	return size
}

func (all attributes) encode() []byte {
	b, _ := netlink.MarshalAttributes(all) // it fails only for a length that parsing has refused
	return b
}

// linkMessage is the payload of an RTM_NEWLINK or an RTM_DELLINK.
type linkMessage struct {
	unix.IfInfomsg
	attrs attributes
	info  attributes // those in IFLA_LINKINFO
}

// parseLinkMessage reports false for a message of another type, or one that is malformed.
func parseLinkMessage(m message) (l linkMessage, ok bool) {
	typ := m.header().Type
	payload := m.payload()
	if typ != unix.RTM_NEWLINK && typ != unix.RTM_DELLINK || len(payload) < unix.SizeofIfInfomsg {
		return l, false
	}
	l.IfInfomsg = abi.Decode[unix.IfInfomsg](payload)
	var err error
	l.attrs, err = parseAttributes(payload[unix.SizeofIfInfomsg:])
	if err != nil {
		return l, false
	}
	info, _ := l.attrs.find(unix.IFLA_LINKINFO)
	l.info, err = parseAttributes(info)
	return l, err == nil
}

// kind returns what `ip link` calls the link's type, or "".
func (l linkMessage) kind() string { return l.info.text(unix.IFLA_INFO_KIND) }

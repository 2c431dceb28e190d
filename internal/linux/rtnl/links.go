//go:build linux

package rtnl

// This file parses the requests that add, change and delete links.

import (
	"encoding/binary"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/abi"
)

// Target names a link by its index or, if that is 0, by its name.
type Target struct {
	Index Index
	Name  string
}

// DeleteLink is `ip link delete`, of a link of any kind.
type DeleteLink struct{ Target }

// SetLink is `ip link add` or `ip link set` with `type ipoib`. What it does not give is nil.
type SetLink struct {
	Target
	Create, Exclusive, Replace bool // its NLM_F_ flags

	Parent        *Index
	PKey          *ib.PKey
	Mode          *Mode
	UserMulticast *uint16

	// Links of all kinds have these.
	Up                      *bool
	MTU, QueueLength, Group *uint32
	Alias                   *string

	// Err, if set, is why the request is refused whatever it names.
	Err error
}

// OpSetLink names a SetLink in causes.
const OpSetLink = "add or change an IPoIB interface"

// parseLinkOp returns a *SetLink, a *DeleteLink or nil.
func parseLinkOp(m message) any {
	l, ok := parseLinkMessage(m)
	if !ok || l.attrs.has(unix.IFLA_TARGET_NETNSID) {
		return nil
	}
	target := Target{Index: Index(l.Index), Name: l.attrs.text(unix.IFLA_IFNAME)}
	header := m.header()
	if header.Type == unix.RTM_DELLINK {
		if target.Name == "" {
			target.Name = l.attrs.text(unix.IFLA_ALT_IFNAME)
		}
		return &DeleteLink{Target: target}
	}
	if l.kind() != kindIPoIB {
		return nil
	}
	s := &SetLink{
		Target:    target,
		Create:    header.Flags&unix.NLM_F_CREATE != 0,
		Exclusive: header.Flags&unix.NLM_F_EXCL != 0,
		Replace:   header.Flags&unix.NLM_F_REPLACE != 0,
	}
	s.parseFlags(l.IfInfomsg)
	s.parseCommon(l.attrs)
	data, _ := l.info.find(unix.IFLA_INFO_DATA)
	s.parseDetails(data)
	return s
}

// refuse records the first thing that is wrong with the request.
func (s *SetLink) refuse(errno unix.Errno, format string, args ...any) {
	if s.Err == nil {
		s.Err = cause.Refuse(OpSetLink, errno, format, args...)
	}
}

// number decodes an attribute's value. If that is too short, it refuses the request.
func number[T ~uint16 | ~uint32 | ~int32](s *SetLink, value []byte) *T {
	if size := binary.Size(T(0)); len(value) < size {
		s.refuse(unix.ERANGE, "an attribute has %d bytes, and needs %d", len(value), size)
	}
	return new(abi.Decode[T](value))
}

func (s *SetLink) parseFlags(info unix.IfInfomsg) {
	const usual = unix.IFF_BROADCAST | unix.IFF_MULTICAST
	changed := info.Change
	if changed == 0 && info.Flags != 0 { // older programs give all flags, and no mask
		changed = unix.IFF_UP | info.Flags&^usual
	}
	if changed&unix.IFF_UP != 0 {
		s.Up = new(info.Flags&unix.IFF_UP != 0)
	}
	if changed&^unix.IFF_UP != 0 {
		s.refuse(unix.EOPNOTSUPP, "set flags other than up and down in a request without `type ipoib`")
	}
}

func (s *SetLink) parseCommon(attrs attributes) {
	if len(s.Name) >= unix.IFNAMSIZ {
		s.refuse(unix.ERANGE, "a name has at most %d bytes", unix.IFNAMSIZ-1)
	}
	for _, a := range attrs {
		switch typeOf(a) {
		case unix.IFLA_IFNAME, unix.IFLA_LINKINFO:
		case unix.IFLA_LINK:
			s.Parent = number[Index](s, a.Data)
		case unix.IFLA_MTU:
			s.MTU = number[uint32](s, a.Data)
		case unix.IFLA_TXQLEN:
			s.QueueLength = number[uint32](s, a.Data)
		case unix.IFLA_GROUP:
			s.Group = number[uint32](s, a.Data)
		case unix.IFLA_IFALIAS:
			s.Alias = new(unix.ByteSliceToString(a.Data))
		default:
			s.refuse(unix.EOPNOTSUPP,
				"set the link's attribute %d in a request without `type ipoib`", typeOf(a))
		}
	}
}

// parseDetails parses IFLA_INFO_DATA. Like Linux, it ignores attributes that it does not know.
func (s *SetLink) parseDetails(data []byte) {
	attrs, err := parseAttributes(data)
	if err != nil {
		s.refuse(unix.EINVAL, "its attributes are malformed")
	}
	for _, a := range attrs {
		switch typeOf(a) {
		case unix.IFLA_IPOIB_PKEY:
			s.PKey = number[ib.PKey](s, a.Data)
		case unix.IFLA_IPOIB_MODE:
			s.Mode = number[Mode](s, a.Data)
		case unix.IFLA_IPOIB_UMCAST:
			s.UserMulticast = number[uint16](s, a.Data)
		}
	}
	if s.Mode != nil && *s.Mode > Connected {
		s.refuse(unix.EINVAL, "the mode is datagram (0) or connected (1), not %d", *s.Mode)
	}
}

//go:build linux

package rtnl

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/abi"
)

// This file builds the messages of the other tests.

const sequence = 77

func cString(s string) []byte { return []byte(s + "\x00") }

// linkInfo returns the value of an IFLA_LINKINFO.
func linkInfo(kind string, data attributes) []byte {
	return attributes{}.with(unix.IFLA_INFO_KIND, cString(kind)).with(unix.IFLA_INFO_DATA, data.encode()).encode()
}

func build[Header any](typ, flags uint16, header Header, attrs attributes) message {
	payload := slices.Concat(abi.Encode(header), attrs.encode())
	return newMessage(unix.NlMsghdr{Type: typ, Flags: flags, Seq: sequence}, payload)
}

//go:build linux

package nldev

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/mdlayher/netlink"

	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/linux/privilege"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
)

// FuzzAnswer requires an answer to every type of request, and well-formed replies to any datagram.
func FuzzAnswer(f *testing.F) {
	const socket = 7
	description, _ := topology.FatTree(1, 2)
	c, err := cluster.Start(f.Context(), description, cluster.Options{})
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(c.Close)
	caller := Caller{
		Thread:  procmem.Thread(unix.Getpid()),
		Socket:  socket,
		Host:    c.Hosts[0],
		QKeys:   new(privilege.QKeys),
		Refused: func(error) {},
	}
	attrs := netlink.NewAttributeEncoder()
	attrs.Uint32(attrDevIndex, 1)
	attrs.Uint32(attrPortIndex, 1)
	attrs.String(attrChardevType, "uverbs")
	attrs.Uint8(attrPrivilegedQKeyMode, 1)
	data, _ := attrs.Encode()
	for typ := family; typ <= cmdDelDev; typ++ {
		for _, flags := range []netlink.HeaderFlags{netlink.Acknowledge, netlink.Dump} {
			header := netlink.Header{
				Length: uint32(unix.NLMSG_HDRLEN + len(data)),
				Type:   typ,
				Flags:  netlink.Request | flags,
			}
			b, _ := netlink.Message{Header: header, Data: data}.MarshalBinary()
			if len(Answer(caller, b)) == 0 {
				f.Errorf("type %#x with %v got no answer", typ, flags)
			}
			f.Add(b)
		}
	}
	f.Fuzz(func(t *testing.T, datagram []byte) {
		for _, reply := range Answer(caller, datagram) {
			var m netlink.Message
			if err := m.UnmarshalBinary(reply); err != nil || m.Header.PID != socket {
				t.Errorf("replied %x: %v", reply, err)
			}
		}
	})
}

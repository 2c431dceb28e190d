//go:build linux

package nldev

import (
	"testing"

	"github.com/mdlayher/netlink"

	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/config/topology"
)

func FuzzAnswer(f *testing.F) {
	description, _ := topology.FatTree(1, 2)
	c, err := cluster.Start(f.Context(), description, cluster.Options{})
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(c.Close)
	attrs := netlink.NewAttributeEncoder()
	attrs.Uint32(attrDevice, 1)
	attrs.Uint32(attrPort, 1)
	attrs.String(attrChardevType, "uverbs")
	data, _ := attrs.Encode()
	for typ := family; typ <= contexts+1; typ++ {
		for _, flags := range []netlink.HeaderFlags{netlink.Acknowledge, netlink.Dump} {
			b, _ := netlink.Message{Header: netlink.Header{Length: uint32(16 + len(data)), Type: typ, Flags: netlink.Request | flags}, Data: data}.MarshalBinary()
			if len(Answer(c.Hosts[0], 7, b)) == 0 {
				f.Errorf("type %#x with %v got no answer", typ, flags)
			}
			f.Add(b)
		}
	}
	f.Fuzz(func(t *testing.T, datagram []byte) {
		for _, reply := range Answer(c.Hosts[0], 7, datagram) {
			var m netlink.Message
			if err := m.UnmarshalBinary(reply); err != nil || m.Header.PID != 7 {
				t.Errorf("replied %x: %v", reply, err)
			}
		}
	})
}

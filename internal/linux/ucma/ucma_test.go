//go:build linux

package ucma

import (
	"errors"
	"net/netip"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/core/rdmacm"
	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/linux/chardev"
	"github.com/verbena-ib/verbena/internal/mem"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
)

type noOutlet struct{ chardev.Outlet }

func (noOutlet) SetReadable(bool) {}

const commandSize = 320

func command[In any](c abi.CMCommand, in In) []byte {
	b := append(abi.Encode(abi.CMHeader{Command: c, In: commandSize - headerSize, Out: 512}), abi.Encode(in)...)
	return append(b, make([]byte, commandSize-len(b))...)
}

// FuzzCommands writes any commands. Each refusal has an errno, and closing leaves nothing.
func FuzzCommands(f *testing.F) {
	var addr, group abi.SockAddrIP
	copy(addr[:], AddrBytes(rdmacm.AddrOf(netip.MustParseAddrPort("127.1.1.1:7"))))
	copy(group[:], AddrBytes(rdmacm.AddrOf(netip.MustParseAddrPort("239.1.1.1:0"))))
	for _, space := range []rdmacm.Space{rdmacm.SpaceTCP, rdmacm.SpaceUDP} {
		create, valid := command(abi.CMCreateID, abi.CMCreateIDArgs{Cookie: 1, Space: uint16(space)}), abi.CMConnParam{Valid: 1}
		steps := [][]byte{
			create, create, command(abi.CMBindIP, abi.CMBindIPArgs{ID: 1, Addr: addr}), command(abi.CMListen, abi.CMTell{ID: 1}),
			command(abi.CMResolveIP, abi.CMResolveIPArgs{ID: 2, Dst: addr}), command(abi.CMResolveRoute, abi.CMTell{ID: 2, Arg: 9}),
			command(abi.CMConnect, abi.CMConnectArgs{ID: 2, Params: valid}),
			command(abi.CMAccept, abi.CMAcceptArgs{CMConnectArgs: abi.CMConnectArgs{ID: 3, Params: valid}}),
		}
		f.Add(slices.Concat(append(steps[:5:5], command(abi.CMJoinIP, abi.CMJoinIPArgs{ID: 2, Addr: group}))...))
		for c := abi.CMCreateID; c <= abi.CMJoin; c++ {
			for _, done := range []int{2, 5, len(steps)} {
				f.Add(slices.Concat(append(steps[:done:done], command(c, abi.CMAsk{ID: 2, Arg: 1}), command(c, abi.CMTell{ID: 2}))...))
			}
		}
	}
	f.Fuzz(func(t *testing.T, script []byte) {
		c := FromYAML(t, Ring)
		var device chardev.Device
		s := Server{DeviceOf: func(chardev.Caller, int) chardev.Device { return device }}
		c.Net.Do(func() { device = Must(s.Opener(c.ByAddress(c.Hosts[0]))(1, noOutlet{})) })
		for b := range slices.Chunk(script, commandSize) {
			c.Change(func() {
				_, err := device.Write(chardev.Caller{Memory: &mem.Buffer{B: append(slices.Clone(b), make([]byte, 512)...)}}, 0, len(b))
				if _, ok := errors.AsType[unix.Errno](err); err != nil && !ok {
					t.Errorf("%v has no errno", err)
				}
			})
		}
		if c.Change(device.Close); c.Hosts[0].Devices()[0].Objects() != 0 {
			t.Error("objects are left")
		}
	})
}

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

type noOutlet struct{ chardev.ReadQueue }

func (noOutlet) SetReadable(bool) {}

const (
	commandSize  = 320 // every command is padded to this, so that a script can be cut into commands
	responseSize = 512
)

func command[In any](c abi.CMCommand, in In) []byte {
	header := abi.CMHeader{Command: c, In: commandSize - headerSize, Out: responseSize}
	b := append(abi.Encode(header), abi.Encode(in)...)
	return append(b, make([]byte, commandSize-len(b))...)
}

func sockAddr(text string) (addr abi.SockAddrIP) {
	copy(addr[:], AddrBytes(rdmacm.AddrOf(netip.MustParseAddrPort(text))))
	return addr
}

// addSeeds adds scripts that try every command at three stages of a connection, in which id 2
// connects to the listener, id 1.
func addSeeds(f *testing.F, space rdmacm.Space) {
	addr := sockAddr("127.1.1.1:7")
	create := command(abi.CMCreateID, abi.CMCreateIDArgs{Cookie: 1, Space: uint16(space)})
	valid := abi.CMConnParam{Valid: 1}
	created := slices.Concat(create, create)
	resolved := slices.Concat(created,
		command(abi.CMBindIP, abi.CMBindIPArgs{ID: 1, Addr: addr}),
		command(abi.CMListen, abi.CMListenArgs{ID: 1}),
		command(abi.CMResolveIP, abi.CMResolveIPArgs{ID: 2, Dst: addr}))
	accepted := slices.Concat(resolved,
		command(abi.CMResolveRoute, abi.CMResolveRouteArgs{ID: 2, Timeout: 9}),
		command(abi.CMConnect, abi.CMConnectArgs{ID: 2, Params: valid}),
		command(abi.CMAccept, abi.CMAcceptArgs{CMConnectArgs: abi.CMConnectArgs{ID: 3, Params: valid}}))

	join := command(abi.CMJoinIP, abi.CMJoinIPArgs{ID: 2, Addr: sockAddr("239.1.1.1:0")})
	f.Add(slices.Concat(resolved, join))
	for c := abi.CMCreateID; c <= abi.CMJoin; c++ {
		for _, stage := range [][]byte{created, resolved, accepted} {
			// Most commands have their id in one of these two places.
			f.Add(slices.Concat(stage,
				command(c, abi.CMQueryArgs{ID: 2, Option: 1}),
				command(c, abi.CMListenArgs{ID: 2})))
		}
	}
}

// FuzzCommands writes arbitrary commands. Each refusal must have an errno, and closing the file must
// leave no objects.
func FuzzCommands(f *testing.F) {
	addSeeds(f, rdmacm.SpaceTCP)
	addSeeds(f, rdmacm.SpaceUDP)
	f.Fuzz(func(t *testing.T, script []byte) {
		c := FromYAML(t, Ring)
		var device chardev.Device
		s := Server{DeviceOf: func(chardev.Caller, int) chardev.Device { return device }}
		open := s.Opener(c.ByAddress(c.Hosts[0]))
		c.Net.Do(func() { device = Must(open(1, noOutlet{})) })
		for b := range slices.Chunk(script, commandSize) {
			memory := &mem.Buffer{B: slices.Concat(b, make([]byte, responseSize))}
			c.Change(func() {
				_, err := device.Write(chardev.Caller{Memory: memory}, 0, len(b))
				if _, ok := errors.AsType[unix.Errno](err); err != nil && !ok {
					t.Errorf("%v has no errno", err)
				}
			})
		}
		c.Change(device.Close)
		if c.Hosts[0].Devices()[0].Objects() != 0 {
			t.Error("objects are left")
		}
	})
}

//go:build linux

package uverbs

import (
	"encoding/binary"
	"errors"
	"maps"
	"os"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/linux/closewatch"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/mem"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// discardFDs takes descriptors and drops them.
type discardFDs struct{}

func (discardFDs) Give(int, int) (int, error) { return 0, nil }

// The caller's memory is the ioctl, then its input, and then room for its responses.
const inputAt, coreAt, driverAt, memorySize = 256, 1024, 2048, 4096

func invocation[In any](c abi.Command, in In) []byte {
	input := abi.Encode(in)
	attrs := [...]abi.Attr{
		{ID: abi.AttrWriteCommand, Len: 8, Data: uint64(c)},
		{ID: abi.AttrCoreIn, Len: uint16(max(len(input), 9)), Data: inputAt},
		{ID: abi.AttrCoreOut, Len: 512, Data: coreAt},
		{ID: abi.AttrDriverOut, Len: 32, Data: driverAt},
	}
	header := abi.IoctlHeader{Attrs: uint16(len(attrs)), Driver: abi.DriverRXE}
	header.Length = uint16(binary.Size(header) + binary.Size(attrs))
	b := append(abi.Encode(header), abi.Encode(attrs)...)
	return slices.Concat(b, make([]byte, inputAt-len(b)), input)
}

// ioctl serves what starts the caller's memory, and returns the handle that it gives.
func (f *File) ioctl(start []byte) (abi.Handle, error) {
	memory := &mem.Buffer{B: make([]byte, memorySize)}
	copy(memory.B, start)
	r := &request{File: f, caller: discardFDs{}, thread: procmem.Thread(os.Getpid()), memory: memory}
	err := r.run(0)
	return abi.Handle(binary.NativeEndian.Uint32(memory.B[coreAt:])), err
}

// withFile opens a device that has one object of each kind, and gives body the
// commands that would be in order next. Afterwards, nothing may be left.
func withFile(t testing.TB, body func(f *File, commands [][]byte)) {
	c := must(cluster.Start(t.Context(), must(topology.FatTree(1, 1)), cluster.Options{}))
	defer c.Close()
	s, device := NewServer(c.Net, closewatch.New(&c.Net.Loop), true), c.Hosts[0].Devices()[0]
	c.Net.Do(func() {
		f := must(s.newFile(procmem.Thread(os.Getpid()), device))
		must(f.ioctl(invocation(abi.CmdGetContext, abi.NoArgs{})))
		pd := must(f.ioctl(invocation(abi.CmdAllocPD, abi.NoArgs{})))
		newCQ := invocation(abi.CmdCreateCQ, abi.CreateCQ{CQInit: abi.CQInit{Depth: 1, Channel: -1}})
		cq := must(f.ioctl(newCQ))
		commands := [][]byte{
			invocation(abi.CmdCreateQP, abi.CreateQP{QPInit: abi.QPInit{PD: pd, SendCQ: cq, RecvCQ: cq, Type: uint8(ib.UD)}}),
			invocation(abi.CmdCreateSRQ, abi.CreateSRQ{SRQInit: abi.SRQInit{PD: pd, Depth: 1}}),
			invocation(abi.CmdRegMR, abi.RegMR{PD: pd, Length: 1, Access: accessOnDemand}),
			invocation(abi.CmdAllocMW, abi.AllocMW{PD: pd, Type: 1}),
			invocation(abi.CmdCreateAH, abi.CreateAH{PD: pd, LocalRoute: abi.LocalRoute{Port: 1}}),
			newCQ,
		}
		for _, create := range commands {
			h := must(f.ioctl(create))
			for _, c := range slices.Sorted(maps.Keys(s.commands)) {
				commands = append(commands, invocation(c, abi.HandleArgs{Handle: h, Arg: 5}), invocation(c, [4]abi.Handle{h, 3, 4, 1}))
			}
			commands = append(commands, invocation(abi.CmdModifyQP, abi.ModifyQP{Handle: h, Mask: 0x71, QPAttr: abi.QPAttr{State: 1, Port: 1}}))
		}
		body(f, commands)
	})
	s.Close()
	if c.Net.Do(func() {}); device.Objects() != 0 || len(s.files) != 0 {
		t.Errorf("%d objects and %d files are left", device.Objects(), len(s.files))
	}
}

func FuzzIoctl(f *testing.F) {
	withFile(f, func(_ *File, commands [][]byte) {
		for _, command := range commands {
			f.Add(command)
		}
	})
	f.Fuzz(func(t *testing.T, memory []byte) {
		withFile(t, func(file *File, _ [][]byte) {
			before := file.device.Objects()
			_, err := file.ioctl(memory)
			if errno := unix.Errno(0); err != nil && (!errors.As(err, &errno) || file.device.Objects() != before) {
				t.Errorf("%v has no errno, or changed %d objects to %d", err, before, file.device.Objects())
			}
			_, _ = file.ioctl(memory) // on what the first may have destroyed
		})
	})
}

func TestARemovedAdapterGivesEIOAndLetsGo(t *testing.T) {
	withFile(t, func(f *File, commands [][]byte) {
		f.device.Remove()
		for _, create := range commands[:6] {
			if _, err := f.ioctl(create); !errors.Is(err, unix.EIO) {
				t.Errorf("a create gave %v", err)
			}
		}
		must(f.ioctl(invocation(abi.CmdDestroyQP, abi.HandleArgs{Handle: f.qps.base})))
		must(f.ioctl(invocation(abi.CmdDeregMR, f.mrs.base)))
	})
}

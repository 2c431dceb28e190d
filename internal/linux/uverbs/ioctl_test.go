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

// discardFDs is an fdInstaller that installs nothing.
type discardFDs struct{}

func (discardFDs) AddFD(int, int) (int, error) { return 0, nil }

// The caller's memory is the ioctl, then its input, and then room for its responses.
const inputAt, coreAt, driverAt, memorySize = 256, 1024, 2048, 4096

// invocation returns the start of the caller's memory for an ioctl that runs a write command.
func invocation[In any](c abi.Command, in In) []byte {
	const leastByPointer = 9 // a shorter input would be in the attribute itself
	input := abi.Encode(in)
	attrs := [...]abi.Attr{
		{ID: abi.AttrWriteCommand, Len: 8, Data: uint64(c)},
		{ID: abi.AttrCoreIn, Len: uint16(max(len(input), leastByPointer)), Data: inputAt},
		{ID: abi.AttrCoreOut, Len: 512, Data: coreAt},
		{ID: abi.AttrDriverOut, Len: 32, Data: driverAt},
	}
	header := abi.IoctlHeader{Attrs: uint16(len(attrs)), Driver: abi.DriverRXE}
	header.Length = uint16(binary.Size(header) + binary.Size(attrs))
	b := append(abi.Encode(header), abi.Encode(attrs)...)
	return slices.Concat(b, make([]byte, inputAt-len(b)), input)
}

// ioctl serves the ioctl that the caller's memory starts with, and returns the handle that the
// response starts with.
func (f *File) ioctl(start []byte) (abi.Handle, error) {
	memory := &mem.Buffer{B: make([]byte, memorySize)}
	copy(memory.B, start)
	r := &request{File: f, caller: discardFDs{}, thread: procmem.Thread(os.Getpid()), memory: memory}
	err := r.run(0)
	return abi.Handle(binary.NativeEndian.Uint32(memory.B[coreAt:])), err
}

// createObjects opens a file's context and creates objects of each kind in it. It returns commands
// that create more of them, and commands of every kind on those that it has created.
func createObjects(f *File) (creates, others [][]byte) {
	must(f.ioctl(invocation(abi.CmdGetContext, abi.NoArgs{})))
	pd := must(f.ioctl(invocation(abi.CmdAllocPD, abi.NoArgs{})))
	createCQ := invocation(abi.CmdCreateCQ, abi.CreateCQ{CQInit: abi.CQInit{Depth: 1, Channel: -1}})
	cq := must(f.ioctl(createCQ))
	qpInit := abi.QPInit{PD: pd, SendCQ: cq, RecvCQ: cq, Type: uint8(ib.UD)}
	ahAttr := abi.AHAttr{LocalRoute: abi.LocalRoute{Port: 1}}
	creates = [][]byte{
		invocation(abi.CmdCreateQP, abi.CreateQP{QPInit: qpInit}),
		invocation(abi.CmdCreateSRQ, abi.CreateSRQ{SRQInit: abi.SRQInit{PD: pd, Depth: 1}}),
		invocation(abi.CmdRegMR, abi.RegMR{PD: pd, Length: 1, Access: accessOnDemand}),
		invocation(abi.CmdAllocMW, abi.AllocMW{PD: pd, Type: 1}),
		invocation(abi.CmdCreateAH, abi.CreateAH{PD: pd, Attr: ahAttr}),
		createCQ,
	}
	for _, create := range creates {
		h := must(f.ioctl(create))
		for _, command := range slices.Sorted(maps.Keys(f.server.commands)) {
			// Most commands have their handle in one of these two places.
			others = append(others,
				invocation(command, abi.ResizeCQ{Handle: h, Depth: 5}),
				invocation(command, [4]abi.Handle{h, 3, 4, 1}))
		}
		others = append(others, invocation(abi.CmdModifyQP, abi.ModifyQP{
			Handle: h,
			Mask:   uint32(ib.AttrState | ib.AttrPKeyIndex | ib.AttrPort | ib.AttrQKey),
			QPAttr: abi.QPAttr{State: uint8(ib.StateInit), Port: 1},
		}))
	}
	return creates, others
}

// withFile runs body on an open device, under the Loop. Once the server has been closed, nothing
// may be left.
func withFile(t testing.TB, body func(f *File)) {
	c := must(cluster.Start(t.Context(), must(topology.FatTree(1, 1)), cluster.Options{}))
	defer c.Close()
	s := NewServer(c.Net, closewatch.New(&c.Net.Loop), true)
	device := c.Hosts[0].Devices()[0]
	c.Net.Do(func() { body(must(s.newFile(procmem.Thread(os.Getpid()), device))) })
	s.Close()
	c.Net.Do(func() {
		if device.Objects() != 0 || len(s.files) != 0 {
			t.Errorf("%d objects and %d files are left", device.Objects(), len(s.files))
		}
	})
}

// FuzzIoctl serves arbitrary ioctls. One that fails must have an errno, and change no objects.
func FuzzIoctl(f *testing.F) {
	withFile(f, func(file *File) {
		for _, command := range slices.Concat(createObjects(file)) {
			f.Add(command)
		}
	})
	f.Fuzz(func(t *testing.T, memory []byte) {
		withFile(t, func(file *File) {
			createObjects(file)
			before := file.device.Objects()
			_, err := file.ioctl(memory)
			_, hasErrno := errors.AsType[unix.Errno](err)
			if err != nil && (!hasErrno || file.device.Objects() != before) {
				t.Errorf("%v has no errno, or changed %d objects to %d", err, before, file.device.Objects())
			}
			_, _ = file.ioctl(memory) // on what the first may have destroyed
		})
	})
}

func TestARemovedAdapterRefusesCreatesButAllowsDestroys(t *testing.T) {
	withFile(t, func(f *File) {
		creates, _ := createObjects(f)
		f.device.Remove()
		for _, create := range creates {
			if _, err := f.ioctl(create); !errors.Is(err, unix.EIO) {
				t.Errorf("a create gave %v", err)
			}
		}
		must(f.ioctl(invocation(abi.CmdDestroyQP, abi.HandleArgs{Handle: f.qps.base})))
		must(f.ioctl(invocation(abi.CmdDeregMR, f.mrs.base)))
	})
}

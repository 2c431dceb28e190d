//go:build linux

package probe

import (
	"encoding/binary"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/abi"
)

// device is an open uverbs device.
type device struct {
	fd int
	// scratch holds the four buffers of an ioctl. They point to each other, so they must be outside
	// the memory that Go may move.
	scratch []byte
}

// rings is the driver's part of a response. A CQ has only the first ring. A QP has its receive queue
// first and its send queue second.
type rings struct{ First, Second abi.MapInfo }

// partSize is the size of each buffer in scratch.
const partSize = 256

func mapAnonymous(size int) ([]byte, error) {
	return unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
}

func addressOf(b []byte) ib.Addr { return ib.Addr(uintptr(unsafe.Pointer(&b[0]))) }

// open opens a device and its context, as ibv_open_device does.
func (d *device) open(path string) (err error) {
	d.scratch, err = mapAnonymous(4 * partSize)
	if err != nil {
		return err
	}
	d.fd, err = unix.Open(path, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("open %s: %w", path, err)
	}
	if _, _, err := invoke[abi.GetContextResp](d, abi.CmdGetContext, abi.NoArgs{}); err != nil {
		return fmt.Errorf("get a context on %s: %w", path, err)
	}
	return nil
}

// invoke runs a write command through the ioctl, and returns the two parts of its response.
func invoke[Response, Request any](d *device, command abi.Command, request Request) (Response, rings, error) {
	clear(d.scratch)
	part := func(i int) []byte { return d.scratch[i*partSize:][:partSize] }
	ioctl := part(0)
	in := part(1)
	out := part(2)
	driverOut := part(3)
	copy(in, abi.Encode(request))
	attrs := [...]abi.Attr{
		{ID: abi.AttrWriteCommand, Len: 8, Data: uint64(command)},
		{ID: abi.AttrCoreIn, Len: partSize, Data: uint64(addressOf(in))},
		{ID: abi.AttrCoreOut, Len: partSize, Data: uint64(addressOf(out))},
		{ID: abi.AttrDriverOut, Len: partSize, Data: uint64(addressOf(driverOut))},
	}
	header := abi.IoctlHeader{
		Length: uint16(binary.Size(abi.IoctlHeader{}) + binary.Size(attrs)),
		Attrs:  uint16(len(attrs)),
		Method: abi.Method{Object: abi.ObjectDevice, ID: abi.MethodInvokeWrite},
		Driver: abi.DriverRXE,
	}
	copy(ioctl, append(abi.Encode(header), abi.Encode(attrs)...))
	err := unix.IoctlSetInt(d.fd, abi.VerbsIoctl, int(addressOf(ioctl)))
	return abi.Decode[Response](out), abi.Decode[rings](driverOut), err
}

func (d *device) mapRing(at abi.MapInfo) ([]byte, error) {
	ring, err := unix.Mmap(d.fd, int64(at.Offset), int(at.Size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, fmt.Errorf("map a queue: %w", err)
	}
	return ring, nil
}

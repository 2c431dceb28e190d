//go:build linux

package uverbs

import (
	"cmp"
	"encoding/binary"
	"errors"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/linux/direct"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
	"github.com/verbena-ib/verbena/internal/mem"
)

const opIoctl = "uverbs ioctl"

// fdInstaller installs descriptors in the calling process.
type fdInstaller interface {
	Give(fd, flags int) (int, error)
}

// request is one ioctl.
type request struct {
	*File
	caller fdInstaller
	thread procmem.Thread
	memory mem.Space
	attrs  []abi.Attr
}

// errFallBack has libibverbs try an older way to say the same thing.
const errFallBack = unix.EPROTONOSUPPORT

// Ioctl serves an ioctl on the device.
func (f *File) Ioctl(call *seccomp.Call) error {
	r := &request{File: f, caller: call, thread: call.Thread, memory: call.Thread}
	var err error
	switch arg := call.Args[2].Addr(); uint32(call.Args[1]) {
	case abi.VerbsIoctl:
		f.drain()
		err = call.Thread.Explain(r.run(arg))
	case direct.AttachRequest:
		var a direct.Attachment
		if err = r.read(arg, &a); err == nil {
			err = cmp.Or(f.direct.Attach(call, &a), r.memory.Write(abi.Encode(a), arg))
		}
	default:
		return unix.ENOTTY
	}
	// Bare errnos are answers that libibverbs asks for, and no faults.
	if _, bare := err.(unix.Errno); err != nil && !bare { //nolint:errorlint // a wrapped errno has a cause
		f.server.net.Causes.Logf(isMisuse(err), "pid %d on %v: %v (%s)",
			f.process.PID, f.device, err, unix.ErrnoName(cause.Errno(err)))
	}
	return err
}

// isMisuse also counts a handle that names nothing, and a path from an empty GID entry.
func isMisuse(err error) bool {
	refusal, ok := errors.AsType[*cause.Error](err)
	if ok && !refusal.AskedFor && (refusal.Errno == unix.ENOENT || refusal.Errno == unix.ENODATA) {
		return true
	}
	return cause.IsMisuse(err)
}

// read fills what into points to, from the caller's memory.
func (r *request) read(from ib.Addr, into any) error {
	b := make([]byte, binary.Size(into))
	if err := r.memory.Read(b, from); err != nil {
		return badPointer(err)
	}
	_, err := binary.Decode(b, binary.NativeEndian, into)
	return err
}

func badPointer(err error) error {
	if err != nil {
		return cause.Refuse(opIoctl, unix.EFAULT, "bad pointer: %v", err)
	}
	return nil
}

func (r *request) run(arg ib.Addr) error {
	const maxLength = 4096
	// One read mostly brings the attributes too.
	const usual, smallestPage = 256, 4096
	b := make([]byte, max(binary.Size(abi.IoctlHeader{}), int(min(usual, smallestPage-arg%smallestPage))))
	if err := r.memory.Read(b, arg); err != nil {
		return badPointer(err)
	}
	h := abi.Decode[abi.IoctlHeader](b)
	switch size := binary.Size(h) + int(h.Attrs)*binary.Size(abi.Attr{}); {
	case int(h.Length) != size || size > maxLength:
		return cause.Refuse(opIoctl, unix.EINVAL, "its length is %d, with %d attributes", h.Length, h.Attrs)
	case h.Reserved1 != 0 || h.Reserved2 != 0:
		return errFallBack
	case h.Driver != abi.DriverRXE:
		return cause.Refuse(opIoctl, unix.EINVAL, "it is for driver %d", h.Driver)
	}
	var serve func() error
	known := []abi.AttrID{0, 1, 2, 3}
	switch h.Method {
	case abi.Method{Object: abi.ObjectDevice, ID: abi.MethodInvokeWrite}:
		serve, known = r.invokeWrite, append(known[:3], abi.AttrDriverIn, abi.AttrDriverOut)
	case abi.Method{Object: abi.ObjectDevice, ID: abi.MethodQueryGIDEntry}:
		serve = r.queryGID
	case abi.Method{Object: abi.ObjectDevice, ID: abi.MethodQueryGIDTable}:
		serve = r.queryGIDTable
	case abi.Method{Object: abi.ObjectMR, ID: abi.MethodAdviseMR}:
		serve = r.adviseMR
	default:
		return errFallBack
	}
	if int(h.Length) > len(b) {
		b = make([]byte, h.Length)
		if err := r.memory.Read(b, arg); err != nil {
			return badPointer(err)
		}
	}
	for attr := range slices.Chunk(b[binary.Size(h):h.Length], binary.Size(abi.Attr{})) {
		r.attrs = append(r.attrs, abi.Decode[abi.Attr](attr))
	}
	if slices.ContainsFunc(r.attrs, func(a abi.Attr) bool { return a.Flags&abi.AttrMandatory != 0 && !slices.Contains(known, a.ID) }) {
		return errFallBack
	}
	return serve()
}

// attr returns an attribute, which is empty if it is missing.
func (r *request) attr(id abi.AttrID) abi.Attr {
	if i := slices.IndexFunc(r.attrs, func(a abi.Attr) bool { return a.ID == id }); i >= 0 {
		return r.attrs[i]
	}
	return abi.Attr{}
}

// input returns the bytes of an attribute.
func (r *request) input(id abi.AttrID) ([]byte, error) {
	a := r.attr(id)
	if inline := binary.NativeEndian.AppendUint64(nil, a.Data); int(a.Len) <= len(inline) {
		return inline[:a.Len], nil
	}
	b := make([]byte, a.Len)
	return b, badPointer(r.memory.Read(b, ib.Addr(a.Data)))
}

// output fills an attribute with as much of b as fits, and then with zeros.
func (r *request) output(id abi.AttrID, b []byte) error {
	a := r.attr(id)
	padded := make([]byte, a.Len)
	copy(padded, b)
	return badPointer(r.memory.Write(padded, ib.Addr(a.Data)))
}

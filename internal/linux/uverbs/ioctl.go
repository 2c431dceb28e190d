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
	AddFD(fd, flags int) (int, error)
}

// request is one ioctl that is being served, like Linux's struct uverbs_attr_bundle.
type request struct {
	*File
	caller   fdInstaller
	thread   procmem.Thread // the calling thread
	memory   mem.Space      // its memory
	attrs    []abi.Attr
	attrsAt  ib.Addr // where those are in its memory
	byOpener bool    // it is known to be a thread of the process that has opened the file

	// These are for a command that comes through the preloaded library; see preload/lib/commands.c.
	noticeAt ib.Addr // where it wants its notice, or 0
	cqLocked bool    // it has locked the CQ, as the notice of its first try has asked
	notice   direct.Notice
}

// errFallBack says that a method or an attribute is unknown. It makes libibverbs fall back to an
// older way of doing the same thing.
const errFallBack = unix.EPROTONOSUPPORT

// Ioctl serves an ioctl on the device: libibverbs' RDMA_VERBS_IOCTL, or one of the preloaded
// library's two. It logs the cause of a refusal.
func (f *File) Ioctl(call *seccomp.Call) error {
	r := &request{File: f, caller: call, thread: call.Thread, memory: call.Thread}
	arg := call.Args[2].Addr()
	var err error
	switch uint32(call.Args[1]) {
	case abi.VerbsIoctl:
		if call.FromLibrary {
			r.noticeAt = call.Args[3].Addr()
			r.cqLocked = call.Args[4] != 0
		}
		f.drain() // what was posted before the command must run before it
		if f.opener.sanitized != nil {
			defer r.beginCommand()()
		}
		err = call.Thread.Explain(r.run(arg))
		r.sendNotice()
	case direct.AttachRequest:
		err = r.attach(call, arg)
	case direct.CallRequest:
		err = r.serveCall(arg, call.Args[0].Int())
	default:
		return unix.ENOTTY
	}
	return f.logRefusal(err)
}

// logRefusal records the cause of an error, which may be nil, and returns it.
func (f *File) logRefusal(err error) error {
	// A bare errno is an answer that libibverbs expects, not a fault of the program.
	_, bare := err.(unix.Errno) //nolint:errorlint // a wrapped errno has a cause
	if err != nil && !bare {
		f.server.net.Causes.Logf(isMisuse(err), "pid %d on %v: %v (%s)",
			f.process.PID, f.device, err, unix.ErrnoName(cause.Errno(err)))
	}
	return err
}

func (r *request) sendNotice() {
	if r.noticeAt != 0 && r.notice != (direct.Notice{}) {
		_ = r.memory.Write(abi.Encode(r.notice), r.noticeAt) // the caller may have been killed
	}
}

// attach serves direct.AttachRequest. It writes the argument back even if attaching fails.
func (r *request) attach(call *seccomp.Call, arg ib.Addr) error {
	var attachment direct.Attachment
	b := make([]byte, binary.Size(attachment))
	if err := r.memory.Read(b, arg); err != nil {
		return badPointer(err)
	}
	// abi.Decode would let the program store any byte in a bool.
	if _, err := binary.Decode(b, binary.NativeEndian, &attachment); err != nil {
		return err
	}
	attachErr := r.direct.Attach(call, &attachment)
	writeErr := r.memory.Write(abi.Encode(attachment), arg)
	return cmp.Or(attachErr, writeErr)
}

// isMisuse is cause.IsMisuse, but also counts a handle that names nothing (ENOENT) and a path from
// an empty GID entry (ENODATA).
func isMisuse(err error) bool {
	refusal, ok := errors.AsType[*cause.Error](err)
	if ok && !refusal.AskedFor && (refusal.Errno == unix.ENOENT || refusal.Errno == unix.ENODATA) {
		return true
	}
	return cause.IsMisuse(err)
}

// badPointer turns a failed access to the caller's memory into EFAULT. It passes nil through.
func badPointer(err error) error {
	if err != nil {
		return cause.Refuse(opIoctl, unix.EFAULT, "bad pointer: %v", err)
	}
	return nil
}

// run serves the RDMA_VERBS_IOCTL whose header is at arg.
func (r *request) run(arg ib.Addr) error {
	// Reading ahead usually fetches the attributes too. It stops at the end of the page, since the
	// next one may not be mapped.
	const readAhead, smallestPage = 256, 4096
	headerSize := binary.Size(abi.IoctlHeader{})
	leftInPage := int(smallestPage - arg%smallestPage)
	b := make([]byte, max(headerSize, min(readAhead, leftInPage)))
	if err := r.memory.Read(b, arg); err != nil {
		return badPointer(err)
	}
	header := abi.Decode[abi.IoctlHeader](b)
	if err := checkHeader(header); err != nil {
		return err
	}
	m, ok := lookUpMethod(header.Method)
	if !ok {
		return errFallBack
	}
	if int(header.Length) > len(b) {
		b = make([]byte, header.Length)
		if err := r.memory.Read(b, arg); err != nil {
			return badPointer(err)
		}
	}
	for encoded := range slices.Chunk(b[headerSize:header.Length], binary.Size(abi.Attr{})) {
		attr := abi.Decode[abi.Attr](encoded)
		if attr.Flags&abi.AttrMandatory != 0 && !m.knows(attr.ID) {
			return errFallBack
		}
		r.attrs = append(r.attrs, attr)
	}
	r.attrsAt = arg + ib.Addr(headerSize)
	return m.serve(r)
}

func checkHeader(h abi.IoctlHeader) error {
	const maxLength = 4096
	size := binary.Size(h) + int(h.Attrs)*binary.Size(abi.Attr{})
	switch {
	case int(h.Length) != size || size > maxLength:
		return cause.Refuse(opIoctl, unix.EINVAL, "its length is %d, with %d attributes", h.Length, h.Attrs)
	case h.Reserved1 != 0 || h.Reserved2 != 0:
		return errFallBack
	case h.Driver != abi.DriverRXE:
		return cause.Refuse(opIoctl, unix.EINVAL, "it is for driver %d", h.Driver)
	}
	return nil
}

// method is one of the ioctl's methods.
type method struct {
	serve          func(*request) error
	lastAttr       abi.AttrID // its attributes are numbered from 0 to this
	hasDriverAttrs bool       // it also takes AttrDriverIn and AttrDriverOut
}

func lookUpMethod(id abi.Method) (m method, ok bool) {
	switch id {
	case abi.Method{Object: abi.ObjectDevice, ID: abi.MethodInvokeWrite}:
		return method{serve: (*request).invokeWrite, lastAttr: abi.AttrWriteCommand, hasDriverAttrs: true}, true
	case abi.Method{Object: abi.ObjectDevice, ID: abi.MethodGetContext}:
		return method{serve: (*request).getContextMethod, lastAttr: abi.AttrCoreSupport, hasDriverAttrs: true}, true
	case abi.Method{Object: abi.ObjectAsyncEvent, ID: abi.MethodAllocAsyncEvent}:
		return method{serve: (*request).allocAsyncEvent, lastAttr: abi.AttrAsyncEventFD}, true
	case abi.Method{Object: abi.ObjectDevice, ID: abi.MethodQueryGIDEntry}:
		return method{serve: (*request).queryGID, lastAttr: abi.AttrGIDEntry}, true
	case abi.Method{Object: abi.ObjectDevice, ID: abi.MethodQueryGIDTable}:
		return method{serve: (*request).queryGIDTable, lastAttr: abi.AttrTableCount}, true
	case abi.Method{Object: abi.ObjectMR, ID: abi.MethodAdviseMR}:
		return method{serve: (*request).adviseMR, lastAttr: abi.AttrAdviseSGEs}, true
	}
	return method{}, false
}

func (m method) knows(id abi.AttrID) bool {
	if id == abi.AttrDriverIn || id == abi.AttrDriverOut {
		return m.hasDriverAttrs
	}
	return id <= m.lastAttr
}

// attr returns one of the request's attributes, or an empty one if it is missing.
func (r *request) attr(id abi.AttrID) abi.Attr {
	for _, a := range r.attrs {
		if a.ID == id {
			return a
		}
	}
	return abi.Attr{}
}

// attrLen returns the size of an attribute's buffer.
func (r *request) attrLen(id abi.AttrID) int { return int(r.attr(id).Len) }

// flags returns the value of an attribute that holds 32 flags.
func (r *request) flags(id abi.AttrID) uint32 { return uint32(r.attr(id).Data) }

// input returns the bytes of an attribute, from the attribute itself or from the caller's memory.
func (r *request) input(id abi.AttrID) ([]byte, error) {
	a := r.attr(id)
	if inline := binary.NativeEndian.AppendUint64(nil, a.Data); int(a.Len) <= len(inline) {
		return inline[:a.Len], nil
	}
	b := make([]byte, a.Len)
	return b, badPointer(r.memory.Read(b, ib.Addr(a.Data)))
}

// output fills an attribute's buffer with as much of b as fits, and the rest with zeros.
func (r *request) output(id abi.AttrID, b []byte) error {
	a := r.attr(id)
	padded := make([]byte, a.Len)
	copy(padded, b)
	r.noteAnswer(ib.Addr(a.Data), len(padded))
	return badPointer(r.memory.Write(padded, ib.Addr(a.Data)))
}

// outputFD stores a descriptor in an attribute itself.
func (r *request) outputFD(id abi.AttrID, fd int) error {
	i := slices.IndexFunc(r.attrs, func(a abi.Attr) bool { return a.ID == id })
	if i < 0 {
		return cause.Refuse(opIoctl, unix.EINVAL, "it lacks attribute %d", id)
	}
	r.attrs[i].Data = uint64(fd)
	encoded := abi.Encode(r.attrs[i])
	return badPointer(r.memory.Write(encoded, r.attrsAt+ib.Addr(i*len(encoded))))
}

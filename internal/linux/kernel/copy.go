//go:build linux

package kernel

import (
	"encoding/binary"

	"github.com/verbena-ib/verbena/internal/linux/seccomp"
)

// copyIn reads a structure from the caller's memory, as copy_from_user does. Its error wraps
// EFAULT for a bad address, and EPERM if the caller is not dumpable.
func copyIn[T any](call *seccomp.Call, from seccomp.Arg, into *T) error {
	b := make([]byte, binary.Size(into))
	if err := call.Thread.Read(b, from.Addr()); err != nil {
		return err
	}
	_, err := binary.Decode(b, binary.NativeEndian, into)
	return err
}

// copyOut writes a structure to the caller's memory, as copy_to_user does. It fails as copyIn does.
func copyOut[T any](call *seccomp.Call, to seccomp.Arg, value T) error {
	b, err := binary.Append(nil, binary.NativeEndian, value)
	if err != nil {
		return err
	}
	return call.Thread.Write(b, to.Addr())
}

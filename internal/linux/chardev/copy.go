//go:build linux

package chardev

import (
	"encoding/binary"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/abi"
)

func badPointer(err error) error {
	if err == nil {
		return nil
	}
	return cause.Refuse("reach the program's memory", unix.EFAULT, "%v", err)
}

// CopyIn reads the caller's memory, as copy_from_user does. Its error is an EFAULT.
func (c Caller) CopyIn(b []byte, from ib.Addr) error { return badPointer(c.Memory.Read(b, from)) }

// CopyOut writes the caller's memory, as copy_to_user does. Its error is an EFAULT.
func (c Caller) CopyOut(b []byte, to ib.Addr) error { return badPointer(c.Memory.Write(b, to)) }

// CopyInValue reads a structure from the caller's memory.
func CopyInValue[T any](c Caller, from ib.Addr) (v T, err error) {
	b := make([]byte, binary.Size(v))
	err = c.CopyIn(b, from)
	return abi.Decode[T](b), err
}

//go:build linux

package stream

import (
	"encoding/binary"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/ib"
)

func badPointer(err error) error {
	if err == nil {
		return nil
	}
	return cause.Refuse("reach the program's memory", unix.EFAULT, "%v", err)
}

// In reads the caller's memory.
func (c Caller) In(b []byte, from ib.Addr) error { return badPointer(c.Memory.Read(b, from)) }

// Out writes the caller's memory.
func (c Caller) Out(b []byte, to ib.Addr) error { return badPointer(c.Memory.Write(b, to)) }

// Decode reads one of the ABI's structures. What b lacks of it counts as zeros.
func Decode[T any](b []byte) (v T) {
	if size := binary.Size(v); len(b) < size {
		b = append(b[:len(b):len(b)], make([]byte, size-len(b))...)
	}
	if _, err := binary.Decode(b, binary.NativeEndian, &v); err != nil {
		panic(err) // the type is not of fixed size
	}
	return v
}

// Get reads a structure of the caller's.
func Get[T any](c Caller, from ib.Addr) (v T, err error) {
	b := make([]byte, binary.Size(v))
	err = c.In(b, from)
	return Decode[T](b), err
}

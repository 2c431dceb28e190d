// Package cause carries the reason in words behind each refusal, dropped packet
// and error completion. Programs get an errno or a status; people get this.
package cause

import (
	"errors"
	"fmt"
	"syscall"
)

// Error is a refused operation.
type Error struct {
	Op    string
	Cause string
	Errno syscall.Errno
}

func (e *Error) Error() string { return e.Op + ": " + e.Cause }

// Unwrap returns the errno.
func (e *Error) Unwrap() error { return e.Errno }

// Refuse returns an *Error.
func Refuse(op string, errno syscall.Errno, format string, args ...any) error {
	return &Error{Op: op, Cause: fmt.Sprintf(format, args...), Errno: errno}
}

// Errno returns the errno that a C program should see for err, or EIO if err
// carries none.
func Errno(err error) syscall.Errno {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	return syscall.EIO
}

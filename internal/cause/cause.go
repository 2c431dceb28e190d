// Package cause carries the reason in words behind each refusal, dropped packet
// and error completion. Programs get an errno or a status; people get this.
package cause

import (
	"errors"
	"fmt"
	"slices"
	"syscall"
)

// Error is a refused operation.
type Error struct {
	Op    string
	Cause string
	Errno syscall.Errno
	// AskedFor is set if a fault was set for the operation.
	AskedFor bool
}

func (e *Error) Error() string { return e.Op + ": " + e.Cause }

// Unwrap returns the errno.
func (e *Error) Unwrap() error { return e.Errno }

// Refuse returns an *Error.
func Refuse(op string, errno syscall.Errno, format string, args ...any) error {
	return &Error{Op: op, Cause: fmt.Sprintf(format, args...), Errno: errno}
}

// IsMisuse reports whether an error is its caller's fault, and not a limit, a lack or a fault that was set.
func IsMisuse(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && !e.AskedFor && slices.Contains([]syscall.Errno{syscall.EINVAL, syscall.EBUSY, syscall.EFAULT, syscall.EBADF}, e.Errno)
}

// Errno returns the errno that a C program should see for err, or EIO if err
// carries none.
func Errno(err error) syscall.Errno {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	return syscall.EIO
}

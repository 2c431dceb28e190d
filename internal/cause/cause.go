// Package cause carries the reason, in words, for each refused call, dropped packet and error
// completion. Programs get an errno or a status, as on hardware, and people get the cause.
//
// An [Error] is a refusal with its cause. A fabric's [Log] keeps the recent causes, and knows what
// is waiting; `verbena why` prints it.
package cause

import (
	"errors"
	"fmt"
	"syscall"
)

// Error is a refused operation.
type Error struct {
	// Op names the operation, as in "create QP".
	Op string
	// Cause says which rule was broken.
	Cause string
	// Errno is what Linux would return.
	Errno syscall.Errno
	// AskedFor is set if the refusal is an injected fault.
	AskedFor bool
}

// Error returns the operation and the cause.
func (e *Error) Error() string { return e.Op + ": " + e.Cause }

// Unwrap returns the errno.
func (e *Error) Unwrap() error { return e.Errno }

// Refuse returns an *Error whose cause is formatted as by fmt.Sprintf.
func Refuse(op string, errno syscall.Errno, format string, args ...any) error {
	return &Error{Op: op, Cause: fmt.Sprintf(format, args...), Errno: errno}
}

// IsMisuse reports whether an error is the caller's mistake, and not a limit that was reached, a
// missing feature or an injected fault.
func IsMisuse(err error) bool {
	e, ok := errors.AsType[*Error](err)
	if !ok || e.AskedFor {
		return false
	}
	switch e.Errno {
	case syscall.EINVAL, syscall.EBUSY, syscall.EFAULT, syscall.EBADF:
		return true
	default:
		return false
	}
}

// Errno returns the errno that a C program should see for err, or EIO if err
// carries none.
func Errno(err error) syscall.Errno {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	return syscall.EIO
}

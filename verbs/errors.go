package verbs

import (
	"syscall"

	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/cause"
)

var (
	// ErrClosed says that an object, or its device, has been closed.
	ErrClosed = backend.ErrClosed
	// ErrRemoved says that an adapter has been unplugged. Its objects can then only be closed.
	// It also matches syscall.EIO, which is what Linux gives.
	ErrRemoved = backend.ErrRemoved
)

// Error is the type of the errors of this package, and of the packages cm and mad.
type Error struct {
	// Op says what was being done.
	Op string
	// Cause says in words why it failed. An embedded fabric knows more than hardware tells.
	Cause string
	// Err is a syscall.Errno as Linux gives it (ENOMEM for a full queue), a Status,
	// ErrClosed, ErrRemoved or a context's error.
	Err error
	// Posted is, for a post, how many requests were accepted before the one that was refused.
	Posted int
}

// Error returns the operation and the cause.
func (e *Error) Error() string { return e.Op + ": " + e.Cause }

// Unwrap returns Err.
func (e *Error) Unwrap() error { return e.Err }

// failed wraps an error in an *Error. It returns nil for nil.
func failed(op string, err error) error { return failedAfter(0, op, err) }

// failedAfter is failed for a post of which some requests were accepted.
func failedAfter(posted int, op string, err error) error {
	if err == nil {
		return nil
	}
	why, kind := backend.Explain(err)
	return &Error{Op: op, Cause: why, Err: kind, Posted: posted}
}

// failed is the function failed for a call on the device, or on one of its objects. It also tells
// the back end of a misuse, and so needs the device's lock, or that of any of its queues.
func (d *Device) failed(op string, err error) error { return d.failedAfter(0, op, err) }

// failedAfter is likewise for the function failedAfter.
func (d *Device) failedAfter(posted int, op string, err error) error {
	if err == nil {
		return nil
	}
	failure := failedAfter(posted, op, err)
	if cause.IsMisuse(err) {
		d.back.NoteMisuse(failure)
	}
	return failure
}

// refuse returns an errno with its cause in words, for failed to wrap.
func refuse(errno syscall.Errno, format string, args ...any) error {
	return cause.Refuse("", errno, format, args...)
}

func invalid(format string, args ...any) error { return refuse(syscall.EINVAL, format, args...) }

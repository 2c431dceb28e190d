package verbs

import (
	"fmt"
	"syscall"

	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/ib"
)

var (
	// ErrClosed says that an object, or its device, has been closed.
	ErrClosed = backend.ErrClosed
	// ErrRemoved says that an adapter has been unplugged. Its objects can only be closed.
	// It matches syscall.EIO too.
	ErrRemoved = backend.ErrRemoved
)

// Error is the error of this package, and of cm and mad.
type Error struct {
	Op string
	// Cause says why in words. An embedded fabric knows more than hardware tells.
	Cause string
	// Err is a syscall.Errno as Linux gives it (ENOMEM for a full queue), a Status,
	// ErrClosed, ErrRemoved or a context's error.
	Err error
	// Posted is how many requests of a post went before the one that was refused.
	Posted int
}

func (e *Error) Error() string { return e.Op + ": " + e.Cause }

// Unwrap returns Err.
func (e *Error) Unwrap() error { return e.Err }

func failed(op string, err error) error { return failedAfter(0, op, err) }

func failedAfter(posted int, op string, err error) error {
	if err == nil {
		return nil
	}
	why, kind := backend.Explain(err)
	return &Error{op, why, kind, posted}
}

// Status is how a request has ended. Any but Success is an error.
type Status uint32

// The usual statuses, with the values of ibv_wc_status.
const (
	Success               Status = 0
	LocalLengthError      Status = 1
	LocalQPError          Status = 2
	LocalProtectionError  Status = 4
	Flushed               Status = 5 // the QP had already failed
	BindError             Status = 6
	RemoteInvalidRequest  Status = 9
	RemoteAccessError     Status = 10
	RemoteOperationError  Status = 11
	RetriesExceeded       Status = 12
	ReceiverNotReadyError Status = 13
)

// Error returns the name that libibverbs has for the status.
func (s Status) Error() string {
	if status := ib.WCStatus(s); status <= ib.WCGeneralErr && status.String() != "" {
		return status.String()
	}
	return fmt.Sprintf("status %d", uint32(s))
}

func invalid(format string, args ...any) error { return refuse(syscall.EINVAL, format, args...) }

package backend

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/verbena-ib/verbena/internal/cause"
)

// These are the errors that package verbs exports under the same names.
var (
	ErrClosed  = errors.New("it has been closed")
	ErrRemoved = fmt.Errorf("the adapter has been removed (%w)", syscall.EIO)
)

// Explain splits an error into its cause in words, and what errors.Is should find.
func Explain(err error) (why string, kind error) {
	if e, ok := errors.AsType[*cause.Error](err); ok {
		return e.Cause, e.Errno
	}
	return err.Error(), err
}

// NoAdapter returns the error for a name that none of a host's adapters has.
func NoAdapter(name string, present []Adapter) error {
	var names []string
	for _, a := range present {
		names = append(names, a.Name)
	}
	return cause.Refuse("open", syscall.ENODEV,
		"there is no adapter %q; those that are present are %q", name, names)
}

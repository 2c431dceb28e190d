//go:build !linux

package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/verbena-ib/verbena/internal/control"
)

// systemCommands has none to give: programs attach to a fabric only on Linux.
func systemCommands() []*cobra.Command { return nil }

func ask(control.Request) (control.Response, error) {
	return control.Response{}, errors.New("fabrics run only on Linux; describe one with -f or --hosts")
}

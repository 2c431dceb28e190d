//go:build !linux

package cli

import (
	"errors"
	"io"

	"github.com/spf13/cobra"
)

// systemCommands has none to give: programs attach to a fabric only on Linux.
func (*app) systemCommands() []*cobra.Command { return nil }

// completeFromFabric has no fabric to ask.
func (*app) completeFromFabric(*cobra.Command) {}

// standIn stands in for no program.
func standIn(string, []string) (status int, isStandIn bool) { return 0, false }

func (*app) dial() (io.ReadWriteCloser, error) {
	return nil, errors.New("fabrics run only on Linux; describe one with -f or --hosts")
}

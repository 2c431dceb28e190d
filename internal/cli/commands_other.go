//go:build !linux

package cli

import "github.com/spf13/cobra"

// systemCommands has none to give: programs attach to a fabric only on Linux.
func systemCommands() []*cobra.Command { return nil }

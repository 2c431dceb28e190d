package cli

// This file has the shapes that commands share.

import (
	"encoding/json"
	"io"

	"github.com/spf13/cobra"
)

// report makes a command print what gather returns, as text or, with --json, as JSON.
func report[T any](cmd *cobra.Command, gather func(args []string) (T, error), text func(io.Writer, T)) *cobra.Command {
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		value, err := gather(args)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), value)
		}
		text(cmd.OutOrStdout(), value)
		return nil
	}
	return cmd
}

func printJSON[T any](w io.Writer, value T) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

package cli

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/verbena-ib/verbena/internal/service"
)

// group returns a command that only has others below it.
func group(name, short string, below ...*cobra.Command) *cobra.Command {
	var names []string
	for _, cmd := range below {
		names = append(names, cmd.Name())
	}
	cmd := &cobra.Command{Use: name, Short: short, RunE: func(*cobra.Command, []string) error {
		return fmt.Errorf("after %s comes one of %s", name, strings.Join(names, ", "))
	}}
	cmd.AddCommand(below...)
	return cmd
}

// change makes a command send a request that has no answer but success.
func (a *app) change(cmd *cobra.Command, request func(args []string) (service.Request, error)) *cobra.Command {
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		r, err := request(args)
		if err == nil {
			_, err = a.ask(r)
		}
		return err
	}
	return cmd
}

// table prints rows, whose cells are split by tabs, in columns.
func table[T any](w io.Writer, heading string, rows []T, row func(T) string) {
	t := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	defer t.Flush()
	fmt.Fprintln(t, heading)
	for _, r := range rows {
		fmt.Fprintln(t, row(r))
	}
}

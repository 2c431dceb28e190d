// Package cli is the verbena command.
package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/verbena-ib/verbena/internal/service"
)

// runsCommand annotates the commands whose exit status is another program's.
// Like env, they give 125 for failures of their own.
const runsCommand = "runs a command"

// app is what the commands share.
type app struct {
	name string // of a lasting fabric
}

func (a *app) ask(request service.Request) (service.Response, error) {
	conn, err := a.dial()
	if err != nil {
		return service.Response{}, err
	}
	defer conn.Close()
	return service.Ask(conn, request)
}

// Command returns the tree of commands.
func Command() *cobra.Command {
	root := &cobra.Command{
		Use:           "verbena",
		Short:         "Verbena runs RDMA programs on an InfiniBand fabric in user space",
		Example:       "  verbena run -- ibv_devinfo\n  verbena shell --hosts 4",
		Version:       version(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see '%s --help'", err, cmd.CommandPath())
	})
	a := new(app)
	root.PersistentFlags().StringVar(&a.name, "name", "", "the lasting fabric called `NAME`")
	root.AddCommand(append(a.systemCommands(), checkCommand(), a.topologyCommand(), versionCommand())...)
	return root
}

// Main runs the command line and returns the exit status.
func Main(args []string) int {
	root := Command()
	root.SetArgs(args)
	cmd, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	if err.Error() != "" {
		warn(err.Error())
	}
	var withStatus interface{ Status() int }
	switch _, runs := cmd.Annotations[runsCommand]; {
	case errors.As(err, &withStatus):
		return withStatus.Status()
	case runs:
		return 125
	}
	return 1
}

func warn(message string) { fmt.Fprintln(os.Stderr, "verbena:", message) }

// report makes a command print what gather returns, as text or, with --json, as JSON.
func report[T any](cmd *cobra.Command, gather func(args []string) (T, error), text func(io.Writer, T)) *cobra.Command {
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		value, err := gather(args)
		if err != nil {
			return err
		}
		if *asJSON {
			encoder := json.NewEncoder(cmd.OutOrStdout())
			encoder.SetIndent("", "  ")
			return encoder.Encode(value)
		}
		text(cmd.OutOrStdout(), value)
		return nil
	}
	return cmd
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}

func versionCommand() *cobra.Command {
	type build struct {
		Version  string `json:"version"`
		Go       string `json:"go"`
		Platform string `json:"platform"`
	}
	return report(
		&cobra.Command{Use: "version", Short: "Print Verbena's version", Args: cobra.NoArgs},
		func([]string) (build, error) {
			return build{version(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}, nil
		},
		func(w io.Writer, b build) { fmt.Fprintf(w, "verbena %s (%s, %s)\n", b.Version, b.Go, b.Platform) },
	)
}

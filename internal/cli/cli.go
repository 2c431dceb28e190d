// Package cli is the verbena command. Start reading at [Command].
//
// The commands that start a fabric (run, shell and up) make a session. All others are clients of
// a running fabric's service: they parse arguments, make one call and print its results.
package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/verbena-ib/verbena/internal/service"
)

// runsCommand annotates the commands whose exit status is another program's. Like env, they give
// statusOwnFailure for failures of their own.
const (
	runsCommand      = "runs a command"
	statusOwnFailure = 125
)

// app is what the commands share.
type app struct {
	// name is the value of --name, which chooses a lasting fabric.
	name string
	// fabric is the running fabric that the commands ask.
	fabric service.Service
}

func newApp() *app {
	a := new(app)
	a.fabric = service.Client{Dial: a.dial}
	return a
}

// Command returns the tree of commands.
func Command() *cobra.Command { return newApp().rootCommand() }

func (a *app) rootCommand() *cobra.Command {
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
	root.PersistentFlags().StringVar(&a.name, "name", "", "the lasting fabric called `NAME`")
	root.AddCommand(a.systemCommands()...)
	root.AddCommand(a.withRouteCheck(checkCommand()), a.topologyCommand(), versionCommand())
	a.completeFromFabric(root)
	return root
}

// MainAs is Main for a binary that has been started under a name. Under ssh's, it does ssh's work.
func MainAs(program string, args []string) int {
	if status, isStandIn := standIn(filepath.Base(program), args); isStandIn {
		return status
	}
	return Main(args)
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
	return statusOf(cmd, err)
}

// statusError is a failure that has an exit status of its own.
type statusError interface {
	error
	Status() int
}

// exitStatus is a failure that has already been reported.
type exitStatus int

func (exitStatus) Error() string { return "" }
func (s exitStatus) Status() int { return int(s) }

// statusOf returns the exit status of a command that has failed.
func statusOf(cmd *cobra.Command, err error) int {
	if withStatus, ok := errors.AsType[statusError](err); ok {
		return withStatus.Status()
	}
	if _, runs := cmd.Annotations[runsCommand]; runs {
		return statusOwnFailure
	}
	if isDiff(cmd) {
		return statusTrouble
	}
	return 1
}

func warn(message string) { fmt.Fprintln(os.Stderr, "verbena:", message) }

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
	cmd := &cobra.Command{Use: "version", Short: "Print Verbena's version", Args: cobra.NoArgs}
	gather := func([]string) (build, error) {
		return build{Version: version(), Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}, nil
	}
	return report(cmd, gather, func(w io.Writer, b build) {
		fmt.Fprintf(w, "verbena %s (%s, %s)\n", b.Version, b.Go, b.Platform)
	})
}

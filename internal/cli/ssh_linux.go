package cli

// This file has what the binary does under the names ssh, scp and sftp.

import (
	"fmt"
	"os"
	"slices"

	"github.com/verbena-ib/verbena/internal/linux/kernel"
	"github.com/verbena-ib/verbena/internal/linux/launch"
	"github.com/verbena-ib/verbena/internal/linux/preload"
	"github.com/verbena-ib/verbena/internal/linux/ssh"
	"github.com/verbena-ib/verbena/internal/service"
)

// standIn does the work of the program with a name, if it is one that Verbena stands in for.
func standIn(name string, args []string) (status int, isStandIn bool) {
	var err error
	switch {
	case !slices.Contains(preload.StandIns(), name):
		return 0, false
	case name == "ssh":
		status, err = newApp().runSSH(args)
	default:
		// These have the real ssh's path built in. A later -S of the user's still wins.
		err = execReal(name, append([]string{"-S", "ssh"}, args...), fmt.Errorf("it needs OpenSSH's %s", name))
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s (verbena): %v\n", name, err)
		return ssh.StatusFailed, true
	}
	return status, true
}

// runSSH runs a session on a host of this fabric, or else becomes the real ssh.
func (a *app) runSSH(args []string) (status int, _ error) {
	request, err := ssh.Parse(args)
	switch {
	case err != nil: // the real one may be newer, and otherwise explains
		return 0, execReal("ssh", args, err)
	case request.NeedsRealSSH || !insideFabric():
		return 0, execReal("ssh", args, fmt.Errorf("%q is for a real ssh", args))
	}
	host, err := service.HostAt(a.fabric, request.Host)
	if err != nil {
		return 0, err
	}
	if host == "" {
		return 0, execReal("ssh", args, fmt.Errorf("%q is not a host of this fabric", request.Host))
	}
	if err := request.Check(); err != nil {
		return 0, err
	}
	if err := a.moveTo(host); err != nil {
		return 0, err
	}
	request.OnStart = kernel.BecomeRelay
	return request.Run(ssh.Streams{In: os.Stdin, Out: os.Stdout, Err: os.Stderr})
}

// execReal replaces this process with the program that it stands in for. If there is none, the error
// gives the reason for wanting it.
func execReal(name string, args []string, reason error) error {
	path, found := ssh.FindReal(name)
	if !found {
		return fmt.Errorf("%w, and there is no other %s on PATH", reason, name)
	}
	return launch.Exec(append([]string{path}, args...), os.Environ())
}

package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/access"
	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/control"
	"github.com/verbena-ib/verbena/internal/linux/direct"
	"github.com/verbena-ib/verbena/internal/linux/hot"
	"github.com/verbena-ib/verbena/internal/linux/kernel"
	"github.com/verbena-ib/verbena/internal/linux/launch"
	"github.com/verbena-ib/verbena/internal/linux/netns"
)

func systemCommands() []*cobra.Command {
	return []*cobra.Command{runCommand(), shellCommand(), onCommand(), statCommand(), addrCommand(), partitionCommand(), ipoibCommand(), whyCommand(), doctorCommand()}
}

func runCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run [flags] [--] COMMAND [ARG...]",
		Short: "Run a command on a fabric of its own",
		Long: `Run starts a fabric, runs the command on one of its hosts, and ends both the
fabric and any process that the command leaves behind. Without flags, node1 and
node2 each have the adapters hca0 and hca1, on switch1.

The exit status is the command's; 125 if Verbena failed, 126 if the command
could not be run, and 127 if it was not found.`,
		Example: `  verbena run -- ibv_devinfo -v
  verbena run -- sh -c 'verbena on node2 -- ib_write_bw -d hca1 & sleep 1; ib_write_bw -d hca0 localhost; wait'`,
		Annotations: map[string]string{runsCommand: ""},
	}
	flags := addFabricFlags(cmd)
	cmd.Flags().SetInterspersed(false)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return errors.New("run needs a command, as in 'verbena run -- ibv_devinfo'")
		}
		return run(cmd.Context(), flags, args)
	}
	return cmd
}

func shellCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:         "shell [flags]",
		Short:       "Run your shell on a fabric of its own",
		Args:        cobra.NoArgs,
		Annotations: map[string]string{runsCommand: ""},
	}
	flags := addFabricFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return run(cmd.Context(), flags, []string{cmp.Or(os.Getenv("SHELL"), "/bin/sh")})
	}
	return cmd
}

// run returns only if it fails.
func run(ctx context.Context, flags *fabricFlags, argv []string) error {
	if insideFabric() {
		return errors.New("this is already inside a fabric, and fabrics do not nest; " +
			"run the command as it is, or on another host with 'verbena on HOST', or leave this fabric first")
	}
	_, kernelErr := launch.CheckKernel()
	_, ptraceErr := launch.CheckPtrace()
	if err := cmp.Or(kernelErr, ptraceErr); err != nil {
		return err
	}
	c, err := flags.start(ctx)
	if err != nil {
		return err
	}
	status, err := runOn(c, flags, argv)
	c.Close()
	if flags.namespaces.Close(); err == nil {
		launch.ExitLike(status)
	}
	return err
}

func runOn(c *cluster.Cluster, flags *fabricFlags, argv []string) (status unix.WaitStatus, err error) {
	config := kernel.Config{Cluster: c, Warn: warn, Namespaces: flags.namespaces}
	if flags.host != "" {
		if c.Net.Do(func() { config.Host, err = c.HostIndex(flags.host) }); err != nil {
			return 0, err
		}
	}
	library, err := direct.Library()
	if err != nil {
		warn(fmt.Sprintf("running without the preloaded library, as %v; 'verbena doctor' says what that costs", err))
	} else if err := preload(library); err != nil {
		return 0, err
	}
	config.Direct = err == nil && !flags.noDirect
	if err := errors.Join(putSelfOnPath(), setUpDAPL(flags.netns)); err != nil {
		return 0, err
	}

	runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + hot.Threads)
	server := control.Server{Cluster: c, Namespaces: func(h *access.Host) []string { return flags.namespaces.Space(h).Paths() }}
	config.Control = func(conn *os.File) { go server.Serve(conn) }
	k := kernel.New(config)
	server.Status = func() control.FabricStatus {
		k.Closings.Reap()
		return control.FabricStatus{Direct: config.Direct, DirectMessages: k.Uverbs.Direct.Carried()}
	}
	if _, err := unix.IoctlGetTermios(unix.Stdin, unix.TCGETS); err == nil && flags.cmd.Name() == "shell" {
		warn(fmt.Sprintf("this shell is on %s; 'verbena stat' shows the fabric, and 'exit' ends it", c.Hosts[config.Host].Name))
	}
	status, err = launch.Run(argv, os.Environ(), func() error { return netns.Enter(server.Namespaces(c.Hosts[config.Host])) }, k.Handle)
	return status, errors.Join(err, k.Close())
}

// extend adds to a list in the environment, unless it has the item.
func extend(variable, item string) error {
	list := os.Getenv(variable)
	if strings.Contains(":"+list+":", ":"+item+":") {
		return nil
	}
	if list != "" {
		list += ":"
	}
	return os.Setenv(variable, list+item)
}

// preload puts the library last, since it goes straight to the kernel and so
// would hide calls from any other. The library says the same to
// AddressSanitizer itself, but a program's own default options would replace its.
func preload(library string) error {
	return errors.Join(extend("LD_PRELOAD", library), extend("ASAN_OPTIONS", "verify_asan_link_order=0"))
}

// setUpDAPL gives uDAPL the fabric's registry, unless the user has chosen one, and
// keeps the TCP servers of its scm provider off the machine's real networks.
func setUpDAPL(namespaces bool) error {
	if os.Getenv("DAT_OVERRIDE") != "" {
		return nil
	}
	return errors.Join(os.Setenv("DAT_OVERRIDE", kernel.RegistryPath), os.Setenv("DAPL_SCM_NETDEV", cmp.Or(os.Getenv("DAPL_SCM_NETDEV"), map[bool]string{false: "lo", true: "ib0"}[namespaces])))
}

// putSelfOnPath lets the command use `verbena on` when Verbena is not installed.
func putSelfOnPath() error {
	self, err := os.Executable()
	if _, missing := exec.LookPath("verbena"); err != nil || missing == nil || os.Getenv("PATH") == "" {
		return nil //nolint:nilerr // it is only a convenience
	}
	return extend("PATH", filepath.Dir(self))
}

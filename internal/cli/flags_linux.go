package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/linux/rawpoll"
	"github.com/verbena-ib/verbena/internal/linux/uplink"
	"github.com/verbena-ib/verbena/internal/service"
)

// fabricFlags are the flags of the commands that start a fabric.
type fabricFlags struct {
	*shapeFlags
	manager, partitions   string
	seed                  uint64
	noDirect, netns       bool
	keepHostname, view    bool
	sanitize              bool
	suppressions, memlock string
	interfaces            []string
	// isDetached is set in the process that startDetached starts.
	isDetached bool
	// engine is the thread that both answers doorbells and receives the interfaces' packets.
	engine rawpoll.Poller

	// Only run and shell have these.
	host, capture string
	strict        bool
}

func addFabricFlags(cmd *cobra.Command) *fabricFlags {
	f := &fabricFlags{shapeFlags: addShapeFlags(cmd)}
	flags := cmd.Flags()
	flags.StringVar(&f.manager, "sm", "builtin",
		"the subnet manager: `builtin`, or none to leave the ports to yours")
	flags.StringVar(&f.partitions, "partitions", "",
		"read partitions from `FILE`, in the format of opensm's partitions.conf")
	flags.BoolVar(&f.netns, "netns", false, "give each host a network namespace with IPoIB interfaces")
	flags.StringSliceVar(&f.interfaces, "interface", nil,
		"make this machine the one host, with an adapter that speaks RoCE v2 on the interface `NAME` (repeatable)")
	flags.BoolVar(&f.keepHostname, "keep-hostname", false,
		"give every host this machine's name, boot id and machine id")
	flags.Uint64Var(&f.seed, "seed", 0, "choose by `N` which packets impaired links harm, and what --sanitize does")
	flags.BoolVar(&f.noDirect, "no-direct", false, "send all traffic through the engine")
	flags.BoolVar(&f.sanitize, "sanitize", false,
		"behave as the least forgiving adapter, and report what would fail on hardware")
	flags.StringVar(&f.suppressions, "suppressions", "", "silence the reports of --sanitize that `FILE` lists")
	flags.StringVar(&f.memlock, "memlock", "unlimited", "let each process register at most `SIZE` of memory, as in 8M")
	flags.BoolVar(&f.view, "view", false, "show the fabric in a browser, at an address that is printed")
	flags.BoolVar(&f.isDetached, "detached", false, "be the fabric's process")
	cmd.Flag("detached").Hidden = true
	return f
}

func addRunFlags(cmd *cobra.Command) *fabricFlags {
	f := addFabricFlags(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.host, "host", "", "start on `HOST` (default the first)")
	flags.StringVar(&f.capture, "capture", "", "write all packets to `FILE`, as pcapng")
	flags.BoolVar(&f.strict, "strict", false, "fail if a program leaks objects or misuses verbs")
	return f
}

// config reads the files that the flags name, and returns the fabric to start.
func (f *fabricFlags) config() (config service.Config, err error) {
	if f.manager != "builtin" && f.manager != "none" {
		return config, fmt.Errorf("--sm is builtin or none, not %q", f.manager)
	}
	config.NoManager = f.manager == "none"
	config.Seed = f.seed
	if err := f.configureChecks(&config); err != nil {
		return config, err
	}
	if f.cmd.Flags().Changed("interface") {
		config.Description, err = f.useInterfaces(&config)
	} else {
		config.Description, err = f.description()
	}
	if err != nil {
		return config, err
	}
	if f.cmd.Flags().Changed("partitions") {
		warnings, err := config.LoadPartitions(f.partitions)
		for _, warning := range warnings {
			warn(warning)
		}
		if err != nil {
			return config, err
		}
	}
	err = config.Check()
	if errors.Is(err, service.ErrPartitionsWithoutManager) {
		return config, fmt.Errorf("with --sm none, %w", err)
	}
	return config, err
}

// useInterfaces returns the fabric of --interface, and configures it.
func (f *fabricFlags) useInterfaces(config *service.Config) (*topology.Fabric, error) {
	for _, name := range []string{"file", "hosts", "hcas", "netns", "partitions"} {
		if f.cmd.Flags().Changed(name) {
			return nil, fmt.Errorf("--interface makes this machine the one host, so it does not go with --%s", name)
		}
	}
	if len(f.interfaces) == 0 {
		return nil, errors.New("--interface needs the name of a network interface")
	}
	f.keepHostname = true
	return uplink.ConfigureWith(&config.Options, f.interfaces, &f.engine)
}

// configureChecks applies the flags that hold programs to more than the default fabric does.
func (f *fabricFlags) configureChecks(config *service.Config) (err error) {
	config.Memlock, err = parseMemlock(f.memlock)
	switch hasSuppressions := f.cmd.Flags().Changed("suppressions"); {
	case err != nil:
		return err
	case hasSuppressions && !f.sanitize:
		return errors.New("--suppressions needs --sanitize")
	case hasSuppressions && f.suppressions == "":
		return errors.New("--suppressions needs the name of a file")
	case f.sanitize:
		return config.Sanitize(f.suppressions)
	}
	return nil
}

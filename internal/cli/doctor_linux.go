package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/verbena-ib/verbena/internal/linux/kernel"
	"github.com/verbena-ib/verbena/internal/linux/launch"
	"github.com/verbena-ib/verbena/internal/linux/preload"
	"github.com/verbena-ib/verbena/internal/linux/probe"
	"github.com/verbena-ib/verbena/internal/service"
)

// verdict is the outcome of one check.
type verdict string

const (
	passed verdict = "ok"
	warned verdict = "warning" // programs still run
	failed verdict = "failed"
)

type check struct {
	Name    string  `json:"name"`
	Verdict verdict `json:"status"`
	Detail  string  `json:"detail"`
}

// dataPath is how messages travel.
type dataPath string

const (
	directPath dataPath = "direct"
	enginePath dataPath = "engine"
)

// diagnosis is what `verbena doctor` prints.
type diagnosis struct {
	Checks []check `json:"checks"`
	// Path is the one that this fabric uses, or a new one would.
	Path   dataPath        `json:"path"`
	Fabric *service.Status `json:"fabric,omitempty"`
}

// add records a check, which has passed with its detail unless there is an error.
func (d *diagnosis) add(name, detail string, err error, onError verdict) {
	c := check{Name: name, Verdict: passed, Detail: detail}
	if err != nil {
		c = check{Name: name, Verdict: onError, Detail: err.Error()}
	}
	d.Checks = append(d.Checks, c)
}

const providerCheck = "rxe provider"

func (a *app) diagnose(ctx context.Context) diagnosis {
	d := diagnosis{Path: enginePath}
	release, err := launch.CheckKernel()
	d.add("kernel", "Linux "+release, err, failed)
	if insideFabric() {
		status, err := a.fabric.Status()
		d.Fabric = &status
		d.add("seccomp", "in use: this is inside a fabric, where 'verbena run' cannot be nested", err, failed)
	} else {
		d.add("seccomp", "user notification is available", launch.CheckSeccomp(), failed)
	}
	scope, err := launch.CheckPtrace()
	d.add("ptrace", "kernel.yama.ptrace_scope is "+cmp.Or(scope, "not in force"), err, failed)
	canProbe := d.healthy()
	provider, err := kernel.Provider()
	d.add(providerCheck, provider, err, failed)

	library, err := preload.Library()
	direct := err == nil
	if d.Fabric != nil {
		direct = d.Fabric.Direct
	}
	if direct {
		d.Path = directPath
	}
	if err != nil {
		err = fmt.Errorf("%w. Without it there is no direct path, a send posted in the wrong state is dropped "+
			"with no error, and a signal can make a call on any file fail with EINTR", err)
	}
	d.add("preloaded library", library, err, warned)

	if canProbe && d.prove(ctx) {
		return d
	}
	for _, o := range probe.Obstacles() {
		d.add(o.Name, "", o.Err, failed)
	}
	return d
}

// prove adds the steps of a probe, and reports whether all have worked.
func (d *diagnosis) prove(ctx context.Context) bool {
	var result probe.Result
	if d.Fabric != nil {
		result = probeHere(ctx)
	} else {
		var err error
		result, err = probeOnNewFabric(ctx)
		d.add("start a fabric", "one host with two adapters", err, failed)
		if err != nil {
			return false
		}
	}
	steps := probe.Steps()
	for i, detail := range result.Passed {
		d.add(steps[i], detail, nil, failed)
	}
	if result.Failure != "" {
		d.add(steps[len(result.Passed)], "", errors.New(result.Failure), failed)
		return false
	}
	if result.Libibverbs {
		d.acceptProvider()
	}
	d.notePath(result)
	return true
}

// acceptProvider passes the provider's check, since libibverbs has found one where doctor did not look.
func (d *diagnosis) acceptProvider() {
	for i, c := range d.Checks {
		if c.Name == providerCheck && c.Verdict == failed {
			d.Checks[i] = check{providerCheck, passed, "libibverbs has loaded one from an unusual place"}
		}
	}
}

// notePath adds to the last step which path the data has taken, and warns if that is not the expected one.
func (d *diagnosis) notePath(result probe.Result) {
	last := &d.Checks[len(d.Checks)-1]
	switch {
	case result.Direct:
		last.Detail += ", checked, on the direct path"
	case d.Path == enginePath:
		last.Detail += ", checked, on the engine path"
	case !result.Libibverbs:
		last.Verdict = warned
		last.Detail += ", checked, on the engine path; the direct path cannot be tried without libibverbs"
	default:
		last.Verdict = warned
		last.Detail += ", checked, but not on the direct path, which needs the library in LD_PRELOAD and " +
			"the fabric's PID namespace"
		if d.Fabric == nil {
			d.Path = enginePath
		}
	}
}

// A probe takes further runs of doctor, whose hidden flag says which part each one plays.
const (
	partFlag    = "part"
	partTrial   = "trial"   // inside a new fabric: print the probe.Result
	partBuiltin = "builtin" // be the probe
)

func probeHere(ctx context.Context) probe.Result {
	return probe.Run(ctx, []string{"/proc/self/exe", "doctor", "--" + partFlag, partBuiltin})
}

func probeOnNewFabric(ctx context.Context) (result probe.Result, err error) {
	self, err := os.Executable()
	if err != nil {
		return result, err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var complaints strings.Builder
	cmd := exec.CommandContext(ctx, self, "run", "--hosts", "1", "--", self, "doctor", "--"+partFlag, partTrial)
	cmd.Stderr = &complaints
	output, err := cmd.Output()
	if err != nil {
		return result, errors.New(probe.SummarizeFailure(complaints.String(), err))
	}
	return result, json.Unmarshal(output, &result)
}

func (d diagnosis) print(w io.Writer) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, c := range d.Checks {
		fmt.Fprintf(table, "%s\t%s\t%s\n", c.Verdict, c.Name, c.Detail)
	}
	_ = table.Flush()
	if f := d.Fabric; f != nil {
		fmt.Fprintf(w, "\nThis fabric uses the %s path. %d messages have gone direct, and programs hold %d objects.\n",
			d.Path, f.DirectMessages, f.Objects)
	} else if d.healthy() {
		fmt.Fprintf(w, "\nPrograms will use the %s path.\n", d.Path)
	}
}

func (d diagnosis) healthy() bool {
	return !slices.ContainsFunc(d.Checks, func(c check) bool { return c.Verdict == failed })
}

func (a *app) doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Prove that programs work here, or say what is in the way",
		Long: `Doctor checks the machine, and then has a program find a device, open it, connect
two QPs and move data. The program gets a small fabric of its own, so inside a
fabric doctor disturbs nothing, and faults do not disturb it.`,
		Args: cobra.NoArgs,
	}
	part := cmd.Flags().String(partFlag, "", "")
	cmd.Flags().Lookup(partFlag).Hidden = true
	var d diagnosis
	gather := func([]string) (diagnosis, error) {
		d = a.diagnose(cmd.Context())
		return d, nil
	}
	printReport := report(cmd, gather, func(w io.Writer, d diagnosis) { d.print(w) }).RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch *part {
		case partTrial:
			return json.NewEncoder(cmd.OutOrStdout()).Encode(probeHere(cmd.Context()))
		case partBuiltin:
			return probe.Builtin(cmd.OutOrStdout())
		}
		if err := printReport(cmd, args); err != nil {
			return err
		}
		if !d.healthy() {
			return errors.New("programs cannot run here until the failed checks pass")
		}
		return nil
	}
	return cmd
}

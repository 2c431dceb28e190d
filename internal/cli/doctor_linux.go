package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/verbena-ib/verbena/internal/control"
	"github.com/verbena-ib/verbena/internal/linux/direct"
	"github.com/verbena-ib/verbena/internal/linux/kernel"
	"github.com/verbena-ib/verbena/internal/linux/launch"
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

type diagnosis struct {
	Checks []check `json:"checks"`
	// Path is "direct" or "engine": the one that this fabric uses, or a new one would.
	Path   string                `json:"path"`
	Fabric *control.FabricStatus `json:"fabric,omitempty"`
}

func (d *diagnosis) add(name, detail string, err error, otherwise verdict) {
	c := check{name, passed, detail}
	if err != nil {
		c.Verdict, c.Detail = otherwise, err.Error()
	}
	d.Checks = append(d.Checks, c)
}

func (a *app) diagnose() diagnosis {
	var d diagnosis
	release, err := launch.CheckKernel()
	d.add("kernel", "Linux "+release, err, failed)
	if insideFabric() {
		response, err := a.ask(control.Request{Op: control.Status})
		d.Fabric = &response.Status
		d.add("seccomp", "in use: this is inside a fabric, where 'verbena run' cannot be nested", err, failed)
	} else {
		d.add("seccomp", "user notification is available", launch.CheckSeccomp(), failed)
	}
	scope, err := launch.CheckPtrace()
	d.add("ptrace", "kernel.yama.ptrace_scope is "+cmp.Or(scope, "not in force"), err, failed)
	provider, err := kernel.Provider()
	d.add("rxe provider", provider, err, failed)

	library, err := direct.Library()
	if d.Path = "engine"; d.Fabric == nil && err == nil || d.Fabric != nil && d.Fabric.Direct {
		d.Path = "direct"
	}
	if err != nil {
		err = fmt.Errorf("%w. Without it there is no direct path, a send posted in the wrong state is dropped "+
			"with no error, and a signal can make a call on any file fail with EINTR", err)
	}
	d.add("preloaded library", library, err, warned)
	return d
}

func (d diagnosis) print(w io.Writer) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, c := range d.Checks {
		fmt.Fprintf(table, "%s\t%s\t%s\n", c.Verdict, c.Name, c.Detail)
	}
	_ = table.Flush()
	if f := d.Fabric; f != nil {
		fmt.Fprintf(w, "\nThis fabric uses the %s path. %d messages have gone direct, and programs hold %d objects.\n", d.Path, f.DirectMessages, f.Objects)
	} else if d.healthy() {
		fmt.Fprintf(w, "\nPrograms will use the %s path.\n", d.Path)
	}
}

func (d diagnosis) healthy() bool {
	return !slices.ContainsFunc(d.Checks, func(c check) bool { return c.Verdict == failed })
}

func (a *app) doctorCommand() *cobra.Command {
	var d diagnosis
	return report(
		&cobra.Command{
			Use: "doctor", Short: "Check that Verbena can work here, and say which data path it uses", Args: cobra.NoArgs,
			PostRunE: func(*cobra.Command, []string) error {
				if !d.healthy() {
					return errors.New("programs cannot run here until the failed checks pass")
				}
				return nil
			},
		},
		func([]string) (diagnosis, error) { d = a.diagnose(); return d, nil },
		func(w io.Writer, d diagnosis) { d.print(w) },
	)
}

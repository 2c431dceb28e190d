package cli

// This file has the command that prints lists of hosts for launchers.

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/verbena-ib/verbena/internal/hostlist"
)

// maxSlots is the most that --slots takes.
const maxSlots = 4096

// hostfileReport is what `verbena hostfile` prints.
type hostfileReport struct {
	Hosts []string `json:"hosts"`
	Slots int      `json:"slots"`
}

// hostfileFormats returns the printers of the values of --format.
func hostfileFormats() map[string]func(io.Writer, hostfileReport) {
	return map[string]func(io.Writer, hostfileReport){
		"plain": func(w io.Writer, r hostfileReport) {
			for _, host := range r.Hosts {
				fmt.Fprint(w, strings.Repeat(host+"\n", r.Slots))
			}
		},
		"openmpi": func(w io.Writer, r hostfileReport) { r.printWithSlots(w, " slots=", "\n") },
		"mpich":   func(w io.Writer, r hostfileReport) { r.printWithSlots(w, ":", "\n") },
		"list":    func(w io.Writer, r hostfileReport) { r.printWithSlots(w, ":", ",") },
		"slurm":   func(w io.Writer, r hostfileReport) { fmt.Fprintln(w, hostlist.Compress(r.Hosts)) },
	}
}

func (r hostfileReport) printWithSlots(w io.Writer, beforeSlots, between string) {
	entries := make([]string, len(r.Hosts))
	for i, host := range r.Hosts {
		entries[i] = fmt.Sprint(host, beforeSlots, r.Slots)
	}
	fmt.Fprintln(w, strings.Join(entries, between))
}

func (a *app) hostfileCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "hostfile [flags] [HOSTS]",
		Short: "Print all hosts, or those of a list, for MPI or Slurm",
		Example: `  verbena hostfile --format openmpi --slots 2 >hosts
  mpirun -H $(verbena hostfile --format list 'node[1-3]') ./a.out`,
		Args: cobra.MaximumNArgs(1),
	}
	format := cmd.Flags().String("format", "plain", "print `plain`, openmpi, mpich, list or slurm")
	slots := cmd.Flags().Int("slots", 1, "give each host `N` ranks")
	gather := func(args []string) (r hostfileReport, err error) {
		r.Slots = *slots
		switch {
		case hostfileFormats()[*format] == nil:
			err = fmt.Errorf("--format is plain, openmpi, mpich, list or slurm, not %q", *format)
		case *slots < 1 || *slots > maxSlots:
			err = fmt.Errorf("--slots is from 1 to %d, not %d", maxSlots, *slots)
		case *slots != 1 && *format == "slurm":
			err = fmt.Errorf("the lists of Slurm have no slots; give srun --ntasks-per-node=%d", *slots)
		case len(args) == 0:
			r.Hosts, err = a.fabric.Hosts()
		default:
			r.Hosts, err = a.hostsOf(args[0])
		}
		return r, err
	}
	return report(cmd, gather, func(w io.Writer, r hostfileReport) { hostfileFormats()[*format](w, r) })
}

// hostsOf returns the names of the hosts in a list, each once. The list may also have their GUIDs.
func (a *app) hostsOf(list string) (hosts []string, _ error) {
	wanted, err := hostlist.Expand(list)
	if err != nil {
		return nil, err
	}
	names, err := a.fabric.Hosts()
	if err != nil {
		return nil, err
	}
	indexes := make(map[string]int, len(names))
	for i, name := range names {
		indexes[name] = i
	}
	listed := make([]bool, len(names))
	for _, name := range wanted {
		i, known := indexes[name]
		if !known {
			host, err := a.fabric.FindHost(name)
			if err != nil {
				return nil, err
			}
			i = host.Index
		}
		if !listed[i] {
			listed[i] = true
			hosts = append(hosts, names[i])
		}
	}
	return hosts, nil
}

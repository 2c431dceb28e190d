package cli

// This file has `verbena topology --diff`.

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/verbena-ib/verbena/internal/config/diff"
	"github.com/verbena-ib/verbena/internal/config/render"
)

// These are diff's exit statuses, beside 0 for no differences.
const (
	statusDiffers = 1
	statusTrouble = 2
)

// diffReport is what `verbena topology --diff` prints.
type diffReport struct {
	Differences []diff.Difference `json:"differences"`
}

// addDiffFlags gives the command that prints a fabric the flags that have it print differences instead.
func (a *app) addDiffFlags(cmd *cobra.Command, shape *shapeFlags) {
	flags := cmd.Flags()
	plan := flags.String("diff", "", "print how it differs from the plan or dump in `FILE`, and exit with 1 if it does")
	asJSON := flags.Bool("json", false, "print JSON")
	cmd.MarkFlagsMutuallyExclusive("format", "diff")
	cmd.MarkFlagsMutuallyExclusive("format", "json")
	printFabric := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if isDiff(cmd) {
			return a.printDiff(cmd.OutOrStdout(), *plan, shape, *asJSON)
		}
		if *asJSON {
			_ = flags.Set("format", string(render.JSON)) // the flag exists
		}
		return printFabric(cmd, args)
	}
}

func isDiff(cmd *cobra.Command) bool { return cmd.Flags().Changed("diff") }

func (a *app) printDiff(w io.Writer, planFile string, shape *shapeFlags, asJSON bool) error {
	if planFile == "" {
		return errors.New("--diff needs the name of a file")
	}
	plan, err := loadAndWarn(planFile)
	if err != nil {
		return err
	}
	fabric, err := a.inventory(shape)
	if err != nil {
		return err
	}
	r := diffReport{Differences: diff.Compare(diff.InventoryOf(plan), fabric)}
	if err := r.print(w, asJSON); err != nil || len(r.Differences) == 0 {
		return err
	}
	return exitStatus(statusDiffers)
}

// inventory returns that of the fabric that the flags describe, or else of the running one.
func (a *app) inventory(shape *shapeFlags) (diff.Inventory, error) {
	if !shape.given() {
		return a.fabric.Inventory()
	}
	description, err := shape.description()
	if err != nil {
		return diff.Inventory{}, err
	}
	return diff.InventoryOf(description), nil
}

func (r diffReport) print(w io.Writer, asJSON bool) error {
	if asJSON {
		return printJSON(w, r)
	}
	for _, d := range r.Differences {
		if _, err := fmt.Fprintln(w, d); err != nil {
			return err
		}
	}
	return nil
}

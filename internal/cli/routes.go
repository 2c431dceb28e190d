package cli

// This file has `check --routes`.

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/service"
)

// findingsShown is how many unreachable ports, and how many credit loops, the text has.
const findingsShown = 10

// withRouteCheck gives `check` its flag --routes, with which the file may be left out.
func (a *app) withRouteCheck(cmd *cobra.Command) *cobra.Command {
	wanted := cmd.Flags().Bool("routes", false,
		"check the routes of the running fabric, or those that the built-in manager gives the file's")
	cmd.Use = "check FILE | check --routes [FILE]"
	cmd.Short += "; or check a fabric's routes"
	fileArgs, checkFile := cmd.Args, cmd.RunE
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if *wanted {
			return cobra.MaximumNArgs(1)(cmd, args)
		}
		return fileArgs(cmd, args)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *wanted {
			return a.reportRoutes(cmd, args)
		}
		return checkFile(cmd, args)
	}
	return cmd
}

func (a *app) reportRoutes(cmd *cobra.Command, args []string) error {
	r, err := a.checkRoutes(cmd.Context(), args)
	if err != nil {
		return err
	}
	if asJSON, _ := cmd.Flags().GetBool("json"); asJSON { // every report has the flag
		err = printJSON(cmd.OutOrStdout(), r)
	} else {
		printRouteCheck(cmd.OutOrStdout(), &r)
	}
	if err == nil && r.HasFindings() {
		return errors.New("the routes have unreachable pairs or credit loops")
	}
	return err
}

func (a *app) checkRoutes(ctx context.Context, args []string) (cluster.RouteCheck, error) {
	if len(args) == 0 {
		return a.fabric.CheckRoutes()
	}
	description, err := loadAndWarn(args[0])
	if err != nil {
		return cluster.RouteCheck{}, err
	}
	fabric, err := service.Start(ctx, service.Config{Description: description})
	if err != nil {
		return cluster.RouteCheck{}, err
	}
	defer fabric.Close()
	return fabric.CheckRoutes()
}

func printRouteCheck(w io.Writer, r *cluster.RouteCheck) {
	fmt.Fprintln(w, "ports            ", r.Ports)
	fmt.Fprintln(w, "longest route    ", r.LongestRoute, "links")
	fmt.Fprintln(w, "unreachable pairs", r.UnreachablePairs, "of", r.Pairs)
	printFirst(w, r.Unreachable, func(u cluster.UnreachablePort) {
		fmt.Fprintf(w, "  %s from %d of the ports: ", u.Place, u.Sources)
		if u.From != "" {
			fmt.Fprintf(w, "the route from %s ends at %s: ", u.From, u.End)
		}
		fmt.Fprintln(w, u.Why)
	})
	fmt.Fprintln(w, "credit loops     ", len(r.CreditLoops))
	printFirst(w, r.CreditLoops, func(loop []cluster.Lane) {
		fmt.Fprint(w, "  ")
		for _, lane := range loop {
			fmt.Fprintf(w, "%s VL %d -> ", lane.Out, lane.VL)
		}
		fmt.Fprintf(w, "%s VL %d\n", loop[0].Out, loop[0].VL)
	})
	if len(r.Busiest) > 0 {
		fmt.Fprintf(w, "busiest links     (the mean between switches is %.1f routes)\n", r.MeanRoutes)
	}
	for _, link := range r.Busiest {
		fmt.Fprintf(w, "  %d routes: %s -> %s\n", link.Routes, link.Out, link.In)
	}
	for _, note := range r.Notes {
		fmt.Fprintln(w, "note:", note)
	}
}

// printFirst prints the first few findings, and says how many more there are.
func printFirst[T any](w io.Writer, findings []T, line func(T)) {
	for _, finding := range findings[:min(len(findings), findingsShown)] {
		line(finding)
	}
	if len(findings) > findingsShown {
		fmt.Fprintf(w, "  and %d more, which --json lists\n", len(findings)-findingsShown)
	}
}

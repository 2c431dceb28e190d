package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/spf13/cobra"

	"github.com/verbena-ib/verbena/internal/service"
)

func (a *app) eventsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "events [PLACE]",
		Short: "Print what happens on this fabric, until interrupted",
		Long: `Events prints a line for each of these, from now until the fabric ends:

    port      a port's state, LID, P_Keys, rate or impairment has changed
    route     a switch's forwarding tables have changed
    object    a program has created an object, or one is gone
    cause     a call was refused, a packet dropped or a request failed
    traffic   the bytes that ports have carried in the last second
    topology  a host, a switch or a cable was added, removed or moved
    lost      events were dropped, as they were not read in time

Given a place, it leaves out other places' events, but not the causes.`,
		Example: "  verbena events --kind port,cause node1",
		Args:    cobra.MaximumNArgs(1),
	}
	kinds := cmd.Flags().StringSlice("kind", nil, "print only events of `KIND,...`")
	asJSON := cmd.Flags().Bool("json", false, "print JSON, an object a line")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		filter := service.EventFilter{Place: optionalPlace(args)}
		for _, kind := range *kinds {
			filter.Kinds = append(filter.Kinds, service.EventKind(kind))
		}
		events, err := a.fabric.Events(cmd.Context(), filter)
		if err != nil {
			return err
		}
		// A script can wait for this line, and then miss nothing.
		warn("watching " + cmp.Or(filter.Place, "the whole fabric") + "; interrupt to stop")
		return printEvents(cmd.OutOrStdout(), events, *asJSON)
	}
	return cmd
}

func printEvents(w io.Writer, events iter.Seq2[service.Event, error], asJSON bool) error {
	for e, err := range events {
		switch {
		case errors.Is(err, service.ErrClosed):
			return nil
		case err != nil:
		case asJSON:
			err = json.NewEncoder(w).Encode(e)
		default:
			_, err = fmt.Fprintf(w, "%s %-7s %v\n", e.Time.Format(clock), e.Kind, e)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

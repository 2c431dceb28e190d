package cli

// This file has the shell complete places and values. A command takes part by the words that its usage has for its
// arguments and for its flags' values.

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/verbena-ib/verbena/internal/config/fault"
	"github.com/verbena-ib/verbena/internal/config/render"
	"github.com/verbena-ib/verbena/internal/linux/daemon"
)

// completeFromFabric gives the tree of commands its completions.
func (a *app) completeFromFabric(root *cobra.Command) {
	_ = root.RegisterFlagCompletionFunc("name", completeFabricName) // the flag exists
	a.addCompletions(root.Commands())
}

// addCompletions gives some commands, and those below them, the completions of the running fabric.
func (a *app) addCompletions(commands []*cobra.Command) {
	for _, cmd := range commands {
		a.addCompletions(cmd.Commands())
		if cmd.ValidArgs == nil && cmd.ValidArgsFunction == nil && !cmd.HasSubCommands() {
			cmd.ValidArgsFunction = a.completeArgument
		}
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			word, _ := pflag.UnquoteUsage(flag)
			if startsFabric := cmd.Flags().Lookup("sm") != nil; !startsFabric && a.completerFor(word) != nil {
				_ = cmd.RegisterFlagCompletionFunc(flag.Name, a.completerFor(word)) // the flag exists
			} else if takesValue := flag.NoOptDefVal == ""; takesValue && word != "FILE" {
				values := cobra.FixedCompletions(valuesOf(cmd, flag.Name), cobra.ShellCompDirectiveNoFileComp)
				_ = cmd.RegisterFlagCompletionFunc(flag.Name, values) // a flag that has its own keeps that
			}
		})
	}
}

// valuesOf returns the values of a flag that takes one of a few.
func valuesOf(cmd *cobra.Command, flag string) []string {
	if cmd.Name() == "topology" && flag == "format" {
		return render.FormatNames()
	}
	return fault.Choices(flag)
}

func (a *app) completeArgument(cmd *cobra.Command, args []string, start string) ([]string, cobra.ShellCompDirective) {
	words := slices.DeleteFunc(strings.Fields(cmd.Use)[1:], func(word string) bool { return word == "[flags]" })
	at := len(args)
	if len(words) > 0 && strings.Contains(words[len(words)-1], "...") {
		at = min(at, len(words)-1)
	}
	if at >= len(words) {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	if complete := a.completerFor(words[at]); complete != nil {
		return complete(cmd, args, start)
	}
	return nil, cobra.ShellCompDirectiveDefault
}

// completerFor returns the completion of what a word of a usage stands for, or nil if that is no place.
func (a *app) completerFor(word string) cobra.CompletionFunc {
	var choose func(start string) []string
	directive := cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
	switch strings.Trim(word, "[].,") {
	case "PLACE", "PORT":
		choose = a.placesFrom
		directive |= cobra.ShellCompDirectiveNoSpace // a slash may follow
	case "HOST", "HOSTS":
		choose = func(start string) []string { return a.namesFrom(start, true) }
	case "SWITCH":
		choose = func(start string) []string { return a.namesFrom(start, false) }
	default:
		return nil
	}
	return func(_ *cobra.Command, _ []string, typed string) (choices []string, _ cobra.ShellCompDirective) {
		earlier := typed[:strings.LastIndexByte(typed, ',')+1] // the items of a list
		for _, choice := range choose(typed[len(earlier):]) {
			choices = append(choices, earlier+choice)
		}
		return choices, directive
	}
}

// placesFrom returns the places that start with a text. Once that is a whole place, it adds those just below.
func (a *app) placesFrom(start string) []string {
	places, _ := a.fabric.Places(start) // without a fabric there are none
	if slices.Equal(places, []string{start}) {
		below, _ := a.fabric.Places(start + "/")
		places = append(places, below...)
	}
	return places
}

// namesFrom returns the names that start with a text, either of hosts or of the other nodes.
func (a *app) namesFrom(start string, ofHosts bool) []string {
	names, _ := a.fabric.Places(start)
	hosts, _ := a.fabric.Hosts()
	isHost := map[string]bool{}
	for _, name := range hosts {
		isHost[name] = true
	}
	return slices.DeleteFunc(names, func(name string) bool {
		return isHost[name] != ofHosts || strings.Contains(name, "/")
	})
}

// completeFabricName offers the lasting fabrics.
func completeFabricName(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	names, _ := daemon.Names() // if they cannot be listed, there are none
	return names, cobra.ShellCompDirectiveNoFileComp
}

package fault

// This file writes faults as the commands that inject them.

import (
	"maps"
	"slices"
	"strings"

	"github.com/verbena-ib/verbena/internal/shellword"
)

// Command returns the command line that injects the fault now, quoted for a POSIX shell. The settings
// must be ones that Parse takes.
func (s Settings) Command() string {
	flags := maps.Clone(s)
	delete(flags, "after")
	take := func(key string) string {
		defer delete(flags, key)
		return flags[key]
	}
	action := actionNamed(take("do"))
	var arguments, options []string
	switch action {
	case Fail:
		if what := whatNamed(take("what")); what == Nothing {
			options = append(options, "--clear")
		} else {
			arguments = []string{what}
		}
		if place := take("place"); place != "" {
			flags["on"] = place
		}
	case SetCounter:
		arguments = []string{take("place"), take("counter"), take("value")}
	default:
		arguments = []string{take("place")}
	}
	if action == Impair && len(flags) == 0 {
		options = append(options, "--clear")
	}
	if strings.EqualFold(take("orderly"), "true") {
		options = append(options, "--orderly")
	}
	for _, key := range slices.Sorted(maps.Keys(flags)) {
		options = append(options, "--"+key, flags[key])
	}

	words := slices.Concat(arguments, options)
	if len(arguments) > 0 && strings.HasPrefix(arguments[0], "-") { // it would be taken for a flag
		words = slices.Concat(options, []string{"--"}, arguments)
	}
	line := "verbena " + string(action)
	for _, word := range words {
		line += " " + shellword.Quote(word)
	}
	return line
}

//go:build linux

package test

// This file checks that what was written for the first release still works. testdata/release1 has
// that, and its README says how it was made.

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
)

const firstRelease = "testdata/release1"

// exchange is a command of a transcript, and what came of it.
type exchange struct{ command, output, status string }

// exchangesOf splits what session.sh prints.
func exchangesOf(transcript string) []exchange {
	var exchanges []exchange
	for _, part := range strings.Split("\n"+transcript, "\n$ ")[1:] {
		command, rest, _ := strings.Cut(part, "\n")
		output, status, _ := strings.Cut(rest, "@ status ")
		exchanges = append(exchanges, exchange{command, output, strings.TrimSpace(status)})
	}
	return exchanges
}

// columnsOf returns a text's lines, with one space between columns. Indentation stays.
func columnsOf(text string) []string {
	var lines []string
	for line := range strings.Lines(text) {
		indentation := len(line) - len(strings.TrimLeft(line, " \t"))
		lines = append(lines, line[:indentation]+singleSpaced(line))
	}
	return lines
}

// varyingFields are the JSON fields whose values depend on the machine or the moment, or are
// sentences. Only their types are compared.
var varyingFields = []string{
	".version", ".go", ".platform", ".path", ".checks.status", ".checks.detail",
	".fabric.pid", ".fabrics.pid", ".ports.sent_bytes", ".ports.received_bytes",
	".time", ".text", ".count", ".causes.time", ".causes.text",
	".holdings.pid", ".holdings.objects.name", ".holdings.objects.detail", ".holdings.objects.uses",
}

// keepsJSON checks that today's value has all of the released one. An object may have gained
// fields, and a list may have gained entries at its end.
func keepsJSON(path string, released, today any) error {
	if reflect.TypeOf(released) != reflect.TypeOf(today) {
		return fmt.Errorf("%s was %#v, and is %#v", path, released, today)
	}
	switch released := released.(type) {
	case map[string]any:
		for name, value := range released {
			if err := keepsJSON(path+"."+name, value, today.(map[string]any)[name]); err != nil {
				return err
			}
		}
	case []any:
		entries := today.([]any)
		if len(entries) < len(released) {
			return fmt.Errorf("%s had %d entries, and has %d", path, len(released), len(entries))
		}
		for i, entry := range released {
			if err := keepsJSON(path, entry, entries[i]); err != nil {
				return err
			}
		}
	default:
		if released != today && !slices.Contains(varyingFields, path) {
			return fmt.Errorf("%s was %#v, and is %#v", path, released, today)
		}
	}
	return nil
}

// keepsOutput checks that a script that could read the released output can read today's.
func keepsOutput(released, today string) error {
	if !strings.HasPrefix(released, "{") {
		if !slices.Equal(columnsOf(released), columnsOf(today)) {
			return fmt.Errorf("it printed:\n%snow it prints:\n%s", released, today)
		}
		return nil
	}
	var releasedValue, todaysValue any
	if err := json.Unmarshal([]byte(released), &releasedValue); err != nil {
		return err
	}
	if err := json.Unmarshal([]byte(today), &todaysValue); err != nil {
		return fmt.Errorf("%w:\n%s", err, today)
	}
	return keepsJSON("", releasedValue, todaysValue)
}

func TestTheFirstReleasesScriptsAndFilesWork(t *testing.T) {
	script := "cp " + shareDir(t, firstRelease) + "/*.* .\nsh -e session.sh"
	transcript := runWithLastingFabrics(t, timeout, script)
	released := exchangesOf(readFile(firstRelease + "/session.txt"))
	today := exchangesOf(transcript)
	if len(today) != len(released) {
		t.Fatalf("%d commands have run, want %d:\n%s", len(today), len(released), transcript)
	}
	for i, want := range released {
		got := today[i]
		if got.command != want.command {
			t.Fatalf("session.sh runs %q where session.txt has %q", got.command, want.command)
		}
		if got.status != want.status {
			t.Errorf("%s: the exit status was %s, and is %s", want.command, want.status, got.status)
		}
		if err := keepsOutput(want.output, got.output); err != nil {
			t.Errorf("%s: %v", want.command, err)
		}
	}
}

func TestTheFirstReleasesGoProgramsWork(t *testing.T) {
	dir := userModule(t, firstRelease+"/go")
	programs := t.TempDir()
	goTool(t, dir, "build", "-mod=mod", "-o", programs, "./pingpong", "./kv", "./http")
	goTool(t, dir, "test", "-vet=off", "./unplug")

	script := "PATH=" + shareDir(t, programs) + ":$PATH; kv; http" +
		serverAndClient("pingpong -n 100", client, server)
	output, _ := runOnFabric(t, "", script)
	wantAll(t, output, `HDR: "200 Gb/s"`, "over RDMA", "100 round trips")
}

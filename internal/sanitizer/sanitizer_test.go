package sanitizer_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/verbena-ib/verbena/internal/sanitizer"
)

// stack is a Stack of one frame.
type stack sanitizer.Frame

func (s stack) Key() string               { return sanitizer.Frame(s).String() }
func (s stack) Frames() []sanitizer.Frame { return []sanitizer.Frame{sanitizer.Frame(s)} }

func postedAt(line int) sanitizer.Finding {
	at := stack{Function: "net::send_beat", File: "/src/app/beat.cc", Line: line, Module: "/opt/libapp.so.1"}
	return sanitizer.Finding{
		Kind:  sanitizer.BufferChanged,
		What:  "it changed",
		Calls: []sanitizer.Call{{Role: "the request was posted", Stack: at}, {Role: "nobody knows"}},
	}
}

func TestRepeatsFold(t *testing.T) {
	log := sanitizer.NewLog(nil)
	for _, line := range []int{7, 9, 7, 7} {
		log.Add(postedAt(line))
	}
	reports := log.Reports()
	if len(reports) != 2 || reports[0].Count != 3 || reports[1].Count != 1 {
		t.Fatalf("got %v, want one report three times and another once", reports)
	}
	const start = "buffer-changed: it changed (3 times)\n  the request was posted at:\n" +
		"    #0 net::send_beat /src/app/beat.cc:7\n  On hardware: The adapter reads"
	if text := reports[0].String(); !strings.HasPrefix(text, start) {
		t.Errorf("the report is\n%s\nand should start with\n%s", text, start)
	}
}

func TestAFloodOfOneKindHidesNoOther(t *testing.T) {
	log := sanitizer.NewLog(nil)
	for line := range 2 * sanitizer.MaxReports {
		log.Add(postedAt(line))
	}
	log.Add(sanitizer.Finding{Kind: sanitizer.ForkedChild})
	reports := log.Reports()
	if len(reports) != sanitizer.MaxReports+1 || reports[sanitizer.MaxReports].Kind != sanitizer.ForkedChild {
		t.Errorf("there are %d reports, and the last is %v", len(reports), reports[len(reports)-1].Kind)
	}
}

func TestSuppressions(t *testing.T) {
	for text, silences := range map[string]bool{
		"buffer-changed:net::send_beat":                       true,
		"\ufeff# why\r\n Buffer-Changed : *_beat # it is\r\n": true,
		"*:beat.cc":                   true,
		"*:beat.cc:7":                 true,
		"*:/src/*/beat.cc":            true,
		"buffer-changed:libapp.so*":   true,
		"buffer-changed:*":            true,
		"*:beat.cc:70":                false,
		"buffer-changed:send":         false,
		"buffer-changed:net*x*beat":   false,
		"stale-region:net::send_beat": false,
		"":                            false,
	} {
		rules, err := sanitizer.ParseSuppressions("rules", []byte(text))
		if err != nil {
			t.Fatal(err)
		}
		log := sanitizer.NewLog(rules)
		log.Add(postedAt(7))
		if silenced := len(log.Reports()) == 0; silenced != silences {
			t.Errorf("%q: the report was silenced: %v", text, silenced)
		}
	}
}

func TestBadSuppressionsNameTheirLine(t *testing.T) {
	for text, want := range map[string]string{
		"\nrace:f":          `rules:2: "race" is not a check`,
		"buffer-changed":    "rules:1: a rule is CHECK:PATTERN",
		"buffer-changed: #": "rules:1: a rule is CHECK:PATTERN",
		strings.Repeat("*:f\n", sanitizer.MaxSuppressions+1): "rules:10001: a file may have at most",
	} {
		_, err := sanitizer.ParseSuppressions("rules", []byte(text))
		if !strings.HasPrefix(fmt.Sprint(err), want) {
			t.Errorf("%.30q gives %v, want %s", text, err, want)
		}
	}
}

func TestAGoStackStartsAtTheProgram(t *testing.T) {
	frames := sanitizer.Callers().Frames()
	if len(frames) != 1 || !strings.HasSuffix(frames[0].Function, t.Name()) {
		t.Errorf("the stack is %v", frames)
	}
}

func FuzzSuppressions(f *testing.F) {
	f.Add([]byte("# comment\nbuffer-changed:send_*\n*:a.c:7\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		rules, err := sanitizer.ParseSuppressions("rules", data)
		if err != nil && rules != nil {
			t.Error("a bad file gives rules")
		}
		log := sanitizer.NewLog(rules)
		log.Add(postedAt(7))
		if len(rules) == 0 && len(log.Reports()) != 1 {
			t.Error("no rule has silenced a report")
		}
	})
}

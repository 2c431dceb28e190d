package fabrictest

// This file checks what a fabric says of itself: its causes, and what is waiting.

import (
	"slices"
	"strings"
	"time"
)

// WantCause fails the test unless the text of some cause contains part.
func (f *Fabric) WantCause(part string) {
	f.T.Helper()
	var all []string
	f.Net.Do(func() {
		for _, e := range f.Net.Causes.Entries() {
			all = append(all, e.Text)
		}
	})
	if log := strings.Join(all, "\n"); !strings.Contains(log, part) {
		f.T.Fatalf("no cause says %q:\n%s", part, log)
	}
}

// Waits returns one sentence for each thing that is waiting now.
func (f *Fabric) Waits() (all []string) {
	f.Net.Do(func() {
		for _, w := range f.Net.Causes.Waits() {
			all = append(all, w.At(time.Now()))
		}
	})
	return all
}

// WantWait fails the test unless the sentence of some wait contains part.
func (f *Fabric) WantWait(part string) {
	f.T.Helper()
	waits := f.Waits()
	if !slices.ContainsFunc(waits, func(w string) bool { return strings.Contains(w, part) }) {
		f.T.Fatalf("no wait says %q:\n%s", part, strings.Join(waits, "\n"))
	}
}

// WantNoWaits fails the test if anything is waiting.
func (f *Fabric) WantNoWaits() {
	f.T.Helper()
	if waits := f.Waits(); waits != nil {
		f.T.Fatalf("these are waiting:\n%s", strings.Join(waits, "\n"))
	}
}

// WantQuiet fails the test if there is any cause or wait.
func (f *Fabric) WantQuiet() {
	f.T.Helper()
	f.WantNoWaits()
	f.Net.Lock()
	causes := f.Net.Causes.Entries()
	f.Net.Unlock()
	if len(causes) > 0 {
		f.T.Fatalf("a healthy fabric has the causes %v", causes)
	}
}

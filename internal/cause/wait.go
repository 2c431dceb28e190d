package cause

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// Wait is something that cannot go on until something else happens.
type Wait struct {
	Who   string    `json:"who"` // such as "QP 0x14 (node1, pid 412)"
	For   string    `json:"for"` // such as "a receive on QP 0x15 (node2, pid 415)"
	Since time.Time `json:"since"`
}

// At returns the wait as a sentence, as it stands at the given time.
func (w Wait) At(now time.Time) string {
	return fmt.Sprintf("%s has waited %s for %s", w.Who, Span(now.Sub(w.Since)), w.For)
}

// Span writes a duration for people, in whole milliseconds or seconds.
func Span(d time.Duration) string {
	if d < time.Second {
		return fmt.Sprintf("%d ms", d.Milliseconds())
	}
	return fmt.Sprintf("%d s", d/time.Second)
}

// Source lists what is waiting now in one layer. It is called under the Log's lock, only when
// someone asks, and must change nothing. Who, For and Since should stay the same while one wait
// lasts, because they tell it from the next. An idle listener or a posted receive is no wait.
type Source func() []Wait

// AddSource has Waits ask a source, until remove is called. Calling that again does nothing.
func (l *Log) AddSource(source Source) (remove func()) {
	element := l.sources.PushBack(source)
	return func() { l.sources.Remove(element) }
}

// Waits returns what is waiting now, the longest wait first.
func (l *Log) Waits() []Wait {
	waits := []Wait{}
	for element := l.sources.Front(); element != nil; element = element.Next() {
		waits = append(waits, element.Value.(Source)()...)
	}
	slices.SortFunc(waits, func(a, b Wait) int {
		return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.Who, b.Who), cmp.Compare(a.For, b.For))
	})
	return waits
}

// Abandon records as a cause that whoever waited has been closed or destroyed. That is all
// that is left to explain a program that hung and was killed.
func (l *Log) Abandon(w Wait) {
	l.Addf("%s was closed after it had waited %s for %s", w.Who, Span(time.Since(w.Since)), w.For)
}

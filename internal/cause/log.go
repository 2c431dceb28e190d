package cause

import (
	"cmp"
	"container/list"
	"fmt"
	"slices"
	"strings"
	"time"
)

// logSize is the number of different causes that a log keeps.
const logSize = 1000

// Entry is one cause, and how often it came up.
type Entry struct {
	Time  time.Time `json:"time"` // of the last repeat
	Text  string    `json:"text"`
	Count int       `json:"count"`
}

// String returns the text, with the count if the cause has repeated.
func (e Entry) String() string {
	if e.Count > 1 {
		return fmt.Sprintf("%s (%d times)", e.Text, e.Count)
	}
	return e.Text
}

// Log keeps the latest causes. The zero value is ready, and its user provides
// the locking.
//
// A flood must not hide what started it. So a cause that repeats is one entry, and a full log makes
// room at the cost of the commonest kind, where causes of one kind differ only in their numbers.
type Log struct {
	// OnAdd, if set, is called with each cause as it is recorded. Count is the number of times so far.
	OnAdd func(Entry)

	byText  map[string]*record
	kinds   map[string]*list.List // of *record, oldest first
	serial  uint64
	misuses *Log
	sources list.List // of Source
}

// record is an entry, and its place in the log.
type record struct {
	Entry
	serial uint64 // orders the log
	kind   *list.List
	place  *list.Element // in kind
}

// Addf records a cause.
func (l *Log) Addf(format string, args ...any) {
	r := l.add(Entry{Time: time.Now(), Text: fmt.Sprintf(format, args...), Count: 1}, logSize)
	if l.OnAdd != nil {
		l.OnAdd(r.Entry)
	}
}

// add returns the entry's record, which counts its earlier repeats too.
func (l *Log) add(e Entry, size int) *record {
	l.serial++
	if r := l.byText[e.Text]; r != nil {
		r.Time = e.Time
		r.Count += e.Count
		r.serial = l.serial
		r.kind.MoveToBack(r.place)
		return r
	}
	if l.byText == nil {
		l.byText = map[string]*record{}
		l.kinds = map[string]*list.List{}
	}
	kind := kindOf(e.Text)
	if l.kinds[kind] == nil {
		l.kinds[kind] = list.New()
	}
	r := &record{Entry: e, serial: l.serial, kind: l.kinds[kind]}
	r.place = r.kind.PushBack(r)
	l.byText[e.Text] = r
	if len(l.byText) > size {
		l.evict()
	}
	return r
}

// Clear forgets the causes, but not the misuses.
func (l *Log) Clear() { l.byText, l.kinds = nil, nil }

// kindOf returns a text without the words that have a digit: numbers, addresses and most places.
func kindOf(text string) string {
	var kind strings.Builder
	kind.Grow(len(text))
	for word := range strings.SplitAfterSeq(text, " ") {
		if !strings.ContainsAny(word, "0123456789") {
			kind.WriteString(word)
		}
	}
	return kind.String()
}

// evict drops the oldest entry of those whose kind has the most.
func (l *Log) evict() {
	var victim *record
	var name string
	for kind, records := range l.kinds {
		r := records.Front().Value.(*record)
		if victim == nil || r.goesBefore(victim) {
			victim, name = r, kind
		}
	}
	delete(l.byText, victim.Text)
	victim.kind.Remove(victim.place)
	if victim.kind.Len() == 0 {
		delete(l.kinds, name)
	}
}

func (r *record) goesBefore(other *record) bool {
	if r.kind.Len() != other.kind.Len() {
		return r.kind.Len() > other.kind.Len()
	}
	return r.serial < other.serial
}

// Misusef records something that a program has done wrong, which fails a strict run. Misuses are
// kept apart from the causes, so that a flood of those cannot push them out.
func (l *Log) Misusef(format string, args ...any) {
	if l.misuses == nil {
		l.misuses = new(Log)
	}
	l.misuses.Addf(format, args...)
}

// Logf records a cause and, if misuse is set, records it as a misuse too.
func (l *Log) Logf(misuse bool, format string, args ...any) {
	l.Addf(format, args...)
	if misuse {
		l.Misusef(format, args...)
	}
}

// Misuses returns the misuses, oldest first.
func (l *Log) Misuses() []Entry { return cmp.Or(l.misuses, new(Log)).Entries() }

// Entries returns a copy of the log, oldest first.
func (l *Log) Entries() []Entry {
	records := make([]*record, 0, len(l.byText))
	for _, r := range l.byText {
		records = append(records, r)
	}
	slices.SortFunc(records, func(a, b *record) int { return cmp.Compare(a.serial, b.serial) })
	entries := make([]Entry, len(records))
	for i, r := range records {
		entries[i] = r.Entry
	}
	return entries
}

// After returns those of a log's entries that last came up after a time.
func After(entries []Entry, since time.Time) []Entry {
	return slices.DeleteFunc(entries, func(e Entry) bool { return !e.Time.After(since) })
}

// Varied returns the entries that a log with room for only n would have kept.
func Varied(entries []Entry, n int) []Entry {
	var short Log
	for _, e := range entries {
		short.add(e, n)
	}
	return short.Entries()
}

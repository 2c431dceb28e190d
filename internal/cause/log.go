package cause

import (
	"cmp"
	"container/list"
	"fmt"
	"slices"
	"time"
)

const (
	logSize = 1000
	// foldSpan is how far back a repeat is looked for. A retry loop raises a few
	// causes in turn, so the newest entry alone is not enough.
	foldSpan = 16
)

// Entry is one cause, and how often it came up.
type Entry struct {
	Time  time.Time `json:"time"` // of the last repeat
	Text  string    `json:"text"`
	Count int       `json:"count"`
}

func (e Entry) String() string {
	if e.Count > 1 {
		return fmt.Sprintf("%s (%d times)", e.Text, e.Count)
	}
	return e.Text
}

// Log keeps the latest causes. The zero value is ready, and its user provides
// the locking.
type Log struct {
	entries []Entry
	misuses *Log
	sources list.List // of Source
}

// Addf records a cause.
func (l *Log) Addf(format string, args ...any) {
	e := Entry{Time: time.Now(), Text: fmt.Sprintf(format, args...), Count: 1}
	for i := len(l.entries) - 1; i >= max(0, len(l.entries)-foldSpan); i-- {
		if l.entries[i].Text == e.Text {
			e.Count += l.entries[i].Count
			l.entries = slices.Delete(l.entries, i, i+1)
			break
		}
	}
	if len(l.entries) == logSize {
		l.entries = l.entries[1:]
	}
	l.entries = append(l.entries, e)
}

// Misusef records what a program has done wrong, apart from the causes, which cannot push it out.
func (l *Log) Misusef(format string, args ...any) {
	if l.misuses == nil {
		l.misuses = new(Log)
	}
	l.misuses.Addf(format, args...)
}

// Blamef records a cause that is a misuse too, if that is so.
func (l *Log) Blamef(misuse bool, format string, args ...any) {
	if l.Addf(format, args...); misuse {
		l.Misusef(format, args...)
	}
}

// Misuses returns the misuses, oldest first.
func (l *Log) Misuses() []Entry { return cmp.Or(l.misuses, new(Log)).Entries() }

// Entries returns a copy of the log, oldest first.
func (l *Log) Entries() []Entry { return append([]Entry{}, l.entries...) }

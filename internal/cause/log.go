package cause

import (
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

// Log keeps the latest causes. The zero value is ready, and its user provides
// the locking.
type Log struct {
	entries []Entry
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

// Entries returns a copy of the log, oldest first.
func (l *Log) Entries() []Entry { return append([]Entry{}, l.entries...) }

package sanitizer

import (
	"slices"
	"strings"
	"sync"
	"time"
)

// MaxReports is how many different findings of one kind a log keeps. Further ones count as repeats of
// the last.
const MaxReports = 1000

// Log collects the findings of one fabric. It may be used from any goroutine.
//
// Findings of one kind whose calls have the same stacks fold into one report. Add is quick, and the
// names in the stacks are looked up when the reports are first read.
type Log struct {
	suppressions Suppressions
	added        chan struct{}

	mu      sync.Mutex
	entries []*entry // oldest first
	byKey   map[string]*entry
	byKind  map[Kind][]*entry
}

// entry is a finding and its repeats.
type entry struct {
	report func() (r Report, suppressed bool) // which looks the names up only once
	count  int
	last   time.Time
}

// NewLog returns an empty log.
func NewLog(suppressions Suppressions) *Log {
	return &Log{
		suppressions: suppressions,
		added:        make(chan struct{}, 1),
		byKey:        map[string]*entry{},
		byKind:       map[Kind][]*entry{},
	}
}

// key is equal for the findings that fold.
func (f Finding) key() string {
	parts := []string{string(f.Kind)}
	for _, call := range f.Calls {
		parts = append(parts, call.Role)
		if call.Stack != nil {
			parts = append(parts, call.Stack.Key())
		}
	}
	return strings.Join(parts, "\x00")
}

// Add records a finding.
func (l *Log) Add(f Finding) {
	key := f.key()
	l.mu.Lock()
	defer l.mu.Unlock()
	e := l.byKey[key]
	if e == nil {
		e = l.newEntry(key, f)
	}
	e.count++
	e.last = time.Now()
}

func (l *Log) newEntry(key string, f Finding) *entry {
	ofKind := l.byKind[f.Kind]
	if len(ofKind) == MaxReports {
		return ofKind[MaxReports-1]
	}
	e := &entry{report: sync.OnceValues(func() (Report, bool) {
		r := newReport(f)
		return r, l.suppressions.Match(r)
	})}
	l.entries = append(l.entries, e)
	l.byKey[key] = e
	l.byKind[f.Kind] = append(ofKind, e)
	select {
	case l.added <- struct{}{}:
	default:
	}
	return e
}

// Added gets a value when there may be a report that is new since the last value was taken.
func (l *Log) Added() <-chan struct{} { return l.added }

// Reports returns those that are not suppressed, oldest first. So an earlier result's reports are the
// first of a later one's. It may read files, and must not run under the fabric's Loop. A nil log has none.
func (l *Log) Reports() []Report {
	reports := []Report{}
	if l == nil {
		return reports
	}
	l.mu.Lock()
	entries := slices.Clone(l.entries)
	l.mu.Unlock()
	for _, e := range entries {
		r, suppressed := e.report()
		if suppressed {
			continue
		}
		l.mu.Lock()
		r.Count = e.count
		r.Time = e.last
		l.mu.Unlock()
		reports = append(reports, r)
	}
	return reports
}

package topology

// This file splits ibdiagnet2.db_csv into its tables. Each stands between lines such as START_NODES
// and END_NODES, and has a row of column names. A spreadsheet may have saved the file with another
// separator, other quotes, and empty cells at the ends of rows.

import (
	"encoding/csv"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/verbena-ib/verbena/internal/ib"
)

// cellMarks are the characters that may stand around a cell.
const cellMarks = "\",;|\t \n"

// table is a section of the file.
type table struct {
	name  string
	start int      // the line of START_
	lines []string // all that follow it, up to END_
}

// tableMarker returns the name on a line such as START_NODES, given the prefix.
func tableMarker(line, prefix string) (name string, ok bool) {
	c := cursor(strings.Trim(line, cellMarks))
	if !c.take(prefix) {
		return "", false
	}
	name = string(c)
	if end := strings.IndexAny(name, cellMarks); end >= 0 {
		name = name[:end]
	}
	return strings.ToUpper(name), true
}

// readTables returns the tables that have some names.
func (b *builder) readTables(text []byte, names ...string) map[string]*table {
	tables := map[string]*table{}
	var open *table
	for line := range b.lines(text) {
		started, isStart := tableMarker(line, "START_")
		ended, _ := tableMarker(line, "END_")
		switch {
		case open != nil && ended == open.name:
			open = nil
		case open != nil:
			open.lines = append(open.lines, line)
		case isStart && tables[started] != nil:
			b.failf("there is already a table %s on line %d", started, tables[started].start)
		case isStart && slices.Contains(names, started):
			open = &table{name: started, start: b.line}
			tables[started] = open
		}
	}
	if open != nil {
		b.failf("the file is cut short: START_%s on line %d has no END_%[1]s", open.name, open.start)
	}
	return tables
}

// row is a line of a table. Its methods fail the builder if a cell is missing or damaged.
type row struct {
	*builder
	columns map[string]int // by their names in lower case
	cells   []string
}

// rows yields a table's rows, until there is an error. The table must have certain columns.
func (b *builder) rows(t *table, needed ...string) iter.Seq[row] {
	return func(yield func(row) bool) {
		r := row{builder: b}
		separator := ','
		for i, line := range t.lines {
			b.line = t.start + 1 + i
			switch {
			case b.err != nil:
				return
			case strings.Trim(line, cellMarks) == "" || line[0] == '#' && r.columns == nil:
			case r.columns == nil:
				if at := strings.IndexAny(line, ",;|\t"); at >= 0 {
					separator = rune(line[at])
				}
				r.setColumns(splitRow(line, separator), needed)
			default:
				r.cells = splitRow(line, separator)
				if !yield(r) {
					return
				}
			}
		}
	}
}

func (r *row) setColumns(names, needed []string) {
	r.columns = map[string]int{}
	for i, name := range names {
		r.columns[strings.ToLower(strings.TrimSpace(name))] = i
	}
	for _, name := range needed {
		if !r.has(name) {
			r.failf("this table has no column %s", name)
		}
	}
}

// splitRow returns a line's cells.
func splitRow(line string, separator rune) []string {
	if !strings.Contains(line, `"`) {
		return strings.Split(line, string(separator))
	}
	reader := csv.NewReader(strings.NewReader(line))
	reader.Comma = separator
	reader.TrimLeadingSpace = separator != '\t'
	if cells, err := reader.Read(); err == nil {
		return cells
	}
	// ibdiagnet does not double the quotes within a description, which is a row's first cell.
	c := cursor(line)
	description, isQuoted := c.quoted(`"`, strings.LastIndex)
	cells := strings.Split(string(c), string(separator))
	if isQuoted {
		cells[0] = description
	}
	return cells
}

func (r row) has(column string) bool {
	_, found := r.columns[strings.ToLower(column)]
	return found
}

// text returns a cell, or the empty string if the table has no such column.
func (r row) text(column string) string {
	i, found := r.columns[strings.ToLower(column)]
	switch {
	case !found:
		return ""
	case i >= len(r.cells):
		r.failf("this row is cut short: it has no %s", column)
		return ""
	}
	return r.cells[i]
}

// number returns a cell of some bits, in decimal or with 0x. One that has no value counts as 0.
func (r row) number(column string, bits int) int {
	text := strings.TrimSpace(r.text(column))
	if text == "" || strings.EqualFold(text, "N/A") {
		return 0
	}
	digits, isHex := strings.CutPrefix(strings.ToLower(text), "0x")
	base := 10
	if isHex {
		base = 16
	}
	n, err := strconv.ParseUint(digits, base, bits)
	if err != nil {
		r.failf("%s is a whole number below %d, not %.40q", column, uint64(1)<<bits, text)
		return 0
	}
	return int(n)
}

// guid returns a cell, or 0 if the table has no such column.
func (r row) guid(column string) ib.GUID {
	if !r.has(column) {
		return 0
	}
	text := strings.TrimSpace(r.text(column))
	c := cursor(text)
	guid, ok := c.hexAfter("0x")
	if !ok || c != "" {
		r.failf("%s is a GUID such as 0x0002c90300000021, not %.40q", column, text)
	}
	return ib.GUID(guid)
}

// Package hostlist reads and writes Slurm's lists of hosts, such as "login,rack[1-2]node[01-16,20]".
//
// Commas separate a list's items. In an item, brackets hold numbers and ranges of numbers, and
// several pairs give every combination. A range's numbers have at least as many digits as its first.
package hostlist

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// These are the limits of a list.
const (
	MaxNames      = 1 << 16
	MaxNameLength = 255
	MaxDigits     = 9
)

var errTooMany = fmt.Errorf("it has more than %d names", MaxNames)

// IsList reports whether a text is meant as a list, rather than as one plain name.
func IsList(text string) bool { return strings.ContainsAny(text, ",[]") }

// Expand returns the names in a list, in order. One that is listed twice is returned twice.
func Expand(list string) ([]string, error) {
	var names []string
	for _, item := range splitItems(list) {
		more, err := expandItem(item, MaxNames-len(names))
		if err != nil {
			return nil, fmt.Errorf("%.80q is not a list of hosts, such as node[1-4,7]: %w", list, err)
		}
		names = append(names, more...)
	}
	return names, nil
}

// splitItems splits a list at the commas that are outside brackets.
func splitItems(list string) (items []string) {
	start := 0
	inBrackets := false
	for i, c := range []byte(list) {
		switch {
		case c == '[' || c == ']':
			inBrackets = c == '['
		case c == ',' && !inBrackets:
			items = append(items, list[start:i])
			start = i + 1
		}
	}
	return append(items, list[start:])
}

// expandItem returns an item's names, unless there is no room for so many.
func expandItem(item string, room int) ([]string, error) {
	if item == "" {
		return nil, errors.New("a name is empty")
	}
	names := []string{""}
	for item != "" {
		endings, rest, err := nextPart(item)
		if err != nil {
			return nil, err
		}
		if len(endings) > room/len(names) {
			return nil, errTooMany
		}
		names, err = combine(names, endings)
		if err != nil {
			return nil, err
		}
		item = rest
	}
	return names, nil
}

// nextPart takes plain text, or one pair of brackets, from the start of an item. It returns the
// texts that this part stands for.
func nextPart(item string) (texts []string, rest string, err error) {
	switch bracket := strings.IndexAny(item, "[]"); {
	case bracket < 0:
		return []string{item}, "", nil
	case bracket > 0:
		return []string{item[:bracket]}, item[bracket:], nil
	case item[0] == ']':
		return nil, "", errors.New("a ] has no [")
	}
	ranges, rest, closed := strings.Cut(item[1:], "]")
	if !closed {
		return nil, "", errors.New("a [ has no ]")
	}
	texts, err = expandRanges(ranges)
	return texts, rest, err
}

func combine(starts, endings []string) ([]string, error) {
	names := make([]string, 0, len(starts)*len(endings))
	for _, start := range starts {
		for _, ending := range endings {
			if len(start)+len(ending) > MaxNameLength {
				return nil, fmt.Errorf("a name has more than %d bytes", MaxNameLength)
			}
			names = append(names, start+ending)
		}
	}
	return names, nil
}

// expandRanges returns the numbers that a pair of brackets holds.
func expandRanges(ranges string) (numbers []string, err error) {
	for text := range strings.SplitSeq(ranges, ",") {
		r, err := parseRange(text)
		if err != nil {
			return nil, err
		}
		if r.last-r.first >= MaxNames-len(numbers) {
			return nil, errTooMany
		}
		for n := r.first; n <= r.last; n++ {
			numbers = append(numbers, r.format(n))
		}
	}
	return numbers, nil
}

// numberRange is the numbers from first to last, which are padded with zeros to a width.
type numberRange struct{ first, last, width int }

func (r numberRange) format(n int) string { return fmt.Sprintf("%0*d", r.width, n) }

func (r numberRange) String() string {
	if r.first == r.last {
		return r.format(r.first)
	}
	return r.format(r.first) + "-" + r.format(r.last)
}

func parseRange(text string) (numberRange, error) {
	from, to, hasEnd := strings.Cut(text, "-")
	if !hasEnd {
		to = from
	}
	first, firstOK := parseNumber(from)
	last, lastOK := parseNumber(to)
	switch {
	case !firstOK || !lastOK:
		return numberRange{}, fmt.Errorf("%.40q is not a number of up to %d digits, or a range of those",
			text, MaxDigits)
	case last < first:
		return numberRange{}, fmt.Errorf("the range %s runs backwards", text)
	}
	return numberRange{first: first, last: last, width: len(from)}, nil
}

func parseNumber(digits string) (n int, ok bool) {
	value, err := strconv.ParseUint(digits, 10, 32)
	return int(value), err == nil && len(digits) <= MaxDigits
}

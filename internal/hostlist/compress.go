package hostlist

import "strings"

// item is neighbouring names that differ only in the numbers at their ends.
type item struct {
	prefix string
	ranges []numberRange // none for a name that has no number
}

// Compress returns a short list that expands to some names, in their order. The names must have no
// commas or brackets.
func Compress(names []string) string {
	var items []item
	for _, name := range names {
		prefix := strings.TrimRight(name, "0123456789")
		digits := name[len(prefix):]
		n, numbered := parseNumber(digits)
		if !numbered {
			items = append(items, item{prefix: name})
			continue
		}
		if len(items) == 0 || !items[len(items)-1].takes(prefix) {
			items = append(items, item{prefix: prefix})
		}
		items[len(items)-1].add(n, digits)
	}
	texts := make([]string, len(items))
	for i, it := range items {
		texts[i] = it.String()
	}
	return strings.Join(texts, ",")
}

// takes reports whether a numbered name with a prefix can be added.
func (it *item) takes(prefix string) bool { return it.prefix == prefix && it.ranges != nil }

// add adds a number, which is spelt as digits.
func (it *item) add(n int, digits string) {
	if len(it.ranges) > 0 {
		r := &it.ranges[len(it.ranges)-1]
		if r.format(r.last+1) == digits {
			r.last = n
			return
		}
	}
	it.ranges = append(it.ranges, numberRange{first: n, last: n, width: len(digits)})
}

func (it *item) String() string {
	var ranges []string
	for _, r := range it.ranges {
		ranges = append(ranges, r.String())
	}
	numbers := strings.Join(ranges, ",")
	if strings.ContainsAny(numbers, ",-") {
		return it.prefix + "[" + numbers + "]"
	}
	return it.prefix + numbers
}

package topology

import (
	"strconv"
	"strings"

	"github.com/verbena-ib/verbena/internal/ib"
)

// cursor is the rest of a line. Its methods skip blanks, and move on only if they succeed.
type cursor string

func (c *cursor) skipBlanks() { *c = cursor(strings.TrimLeft(string(*c), " \t")) }

// take takes a literal, in either case.
func (c *cursor) take(literal string) bool {
	c.skipBlanks()
	if len(*c) < len(literal) || !strings.EqualFold(string((*c)[:len(literal)]), literal) {
		return false
	}
	*c = (*c)[len(literal):]
	return true
}

// run takes the longest run of some characters.
func (c *cursor) run(of string) string {
	c.skipBlanks()
	rest := strings.TrimLeft(string(*c), of)
	run := string((*c)[:len(*c)-len(rest)])
	*c = cursor(rest)
	return run
}

// word takes all up to the next blank.
func (c *cursor) word() string {
	c.skipBlanks()
	end := strings.IndexAny(string(*c)+" ", " \t")
	word := string((*c)[:end])
	*c = (*c)[end:]
	return word
}

// number takes a decimal number. One that is too long reads as a very large one.
func (c *cursor) number() (n int, ok bool) {
	digits := c.run("0123456789")
	v, _ := strconv.ParseUint(digits, 10, 31)
	return int(v), digits != ""
}

// numberAfter takes a literal and the number that follows it.
func (c *cursor) numberAfter(literal string) (n int, ok bool) {
	ahead := *c
	if ahead.take(literal) {
		if n, ok = ahead.number(); ok {
			*c = ahead
		}
	}
	return n, ok
}

// hex takes a hexadecimal number of up to 64 bits, with or without 0x.
func (c *cursor) hex() (ib.GUID, bool) {
	c.take("0x")
	v, err := strconv.ParseUint(c.run("0123456789abcdefABCDEF"), 16, 64)
	return ib.GUID(v), err == nil
}

// quoted takes text in quotes, which end where index finds the next or the last.
func (c *cursor) quoted(quote string, index func(s, quote string) int) (text string, ok bool) {
	ahead := *c
	if !ahead.take(quote) {
		return "", false
	}
	end := index(string(ahead), quote)
	if end < 0 {
		return "", false
	}
	*c = ahead[end+len(quote):]
	return string(ahead[:end]), true
}

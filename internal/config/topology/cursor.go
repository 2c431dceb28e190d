package topology

import (
	"strconv"
	"strings"

	"github.com/verbena-ib/verbena/internal/ib"
)

// cursor is the part of a line that has yet to be read. Its methods skip blanks, and consume text
// only if they succeed.
type cursor string

func (c *cursor) skipBlanks() { *c = cursor(strings.TrimLeft(string(*c), " \t")) }

// take consumes a literal, in upper or lower case, and reports whether it was next.
func (c *cursor) take(literal string) bool {
	c.skipBlanks()
	if len(*c) < len(literal) || !strings.EqualFold(string((*c)[:len(literal)]), literal) {
		return false
	}
	*c = (*c)[len(literal):]
	return true
}

// run consumes the longest run of some characters.
func (c *cursor) run(of string) string {
	c.skipBlanks()
	rest := strings.TrimLeft(string(*c), of)
	run := string((*c)[:len(*c)-len(rest)])
	*c = cursor(rest)
	return run
}

// word consumes all up to the next blank.
func (c *cursor) word() string {
	c.skipBlanks()
	end := strings.IndexAny(string(*c)+" ", " \t")
	word := string((*c)[:end])
	*c = (*c)[end:]
	return word
}

// number consumes a decimal number. One that is too long reads as a very large one.
func (c *cursor) number() (n int, ok bool) {
	digits := c.run("0123456789")
	v, _ := strconv.ParseUint(digits, 10, 31)
	return int(v), digits != ""
}

// numberAfter consumes a literal and the number that follows it.
func (c *cursor) numberAfter(literal string) (n int, ok bool) {
	ahead := *c
	if !ahead.take(literal) {
		return 0, false
	}
	n, ok = ahead.number()
	if ok {
		*c = ahead
	}
	return n, ok
}

// hex consumes a hexadecimal number of up to 64 bits, with or without 0x.
func (c *cursor) hex() (ib.GUID, bool) {
	c.take("0x")
	v, err := strconv.ParseUint(c.run("0123456789abcdefABCDEF"), 16, 64)
	return ib.GUID(v), err == nil
}

// quoted consumes text in quotes. The index function finds the closing quote: strings.Index for
// the next one, or strings.LastIndex if the text may itself have quotes.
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

// hexAfter consumes a literal and the hexadecimal number that follows it.
func (c *cursor) hexAfter(literal string) (n uint64, ok bool) {
	ahead := *c
	if !ahead.take(literal) {
		return 0, false
	}
	guid, ok := ahead.hex()
	if ok {
		*c = ahead
	}
	return uint64(guid), ok
}

// plainQuotes restores the double quotes of a line, if a word processor has replaced them.
func plainQuotes(line string) string {
	if strings.Contains(line, `"`) {
		return line
	}
	line = strings.ReplaceAll(line, "“", `"`)
	return strings.ReplaceAll(line, "”", `"`)
}

package hca

// This file counts the liberties that can break a wrong program and leave nothing to prove.

import "fmt"

// liberty is one of those.
type liberty uint8

const (
	lateResult liberty = iota
	overtakenRead
	reorderedQPs
	tailFirst
	scrambledFailure
	scrambledFields
	numLiberties
)

func (l liberty) String() string {
	return [numLiberties]string{
		lateResult:       "stored the result of a read or an atomic only just before its completion",
		overtakenRead:    "let a write or an atomic without a fence overtake an earlier read of the same bytes",
		reorderedQPs:     "carried a request out before one that had been posted earlier on another QP",
		tailFirst:        "stored the last bytes of a write first, in a region with relaxed ordering",
		scrambledFailure: "scrambled all but wr_id, status, qp_num and vendor_err in a failed completion",
		scrambledFields:  "scrambled what a successful completion leaves undefined, such as a send's byte_len",
	}[l]
}

// Liberties says what the adapters have done that a wrong program may have failed by. A nil Sanitizer has
// done nothing.
func (s *Sanitizer) Liberties() (lines []string) {
	for l := range numLiberties {
		switch {
		case s == nil || s.liberties[l] == 0:
		case s.liberties[l] == 1:
			lines = append(lines, l.String())
		default:
			lines = append(lines, fmt.Sprintf("%v (%d times)", l, s.liberties[l]))
		}
	}
	return lines
}

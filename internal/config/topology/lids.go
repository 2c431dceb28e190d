package topology

import (
	"fmt"

	"github.com/verbena-ib/verbena/internal/ib"
)

const maxLMC = 7

// lidSpace checks the LIDs that a file asks for. The zero value is ready.
type lidSpace struct {
	needed int
	lines  map[ib.LID]int // where each is given
}

// errTooManyLIDs returns the error for the first node that a subnet has no room for.
func errTooManyLIDs() error {
	return fmt.Errorf("from here on, the fabric needs more than the %d LIDs that a subnet has",
		MaxLIDs)
}

// count adds an end port's LIDs to those that the fabric needs.
func (s *lidSpace) count(p *Port) error {
	s.needed += 1 << p.LMC
	if s.needed > MaxLIDs {
		return errTooManyLIDs()
	}
	return nil
}

// claim reserves the LIDs that a port is given on a line.
func (s *lidSpace) claim(p *Port, line int) error {
	if p.LID&p.LMC.Mask() != 0 {
		return fmt.Errorf("with an LMC of %d, a LID is a multiple of %d, and %d is not",
			p.LMC, 1<<p.LMC, p.LID)
	}
	for lid := p.LID; lid <= p.LID|p.LMC.Mask(); lid++ {
		if first, taken := s.lines[lid]; taken {
			return fmt.Errorf("LID %d is already given on line %d", lid, first)
		}
	}
	if s.lines == nil {
		s.lines = map[ib.LID]int{}
	}
	for lid := p.LID; lid <= p.LID|p.LMC.Mask(); lid++ {
		s.lines[lid] = line
	}
	return nil
}

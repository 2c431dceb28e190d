package topology

import (
	"fmt"

	"github.com/verbena-ib/verbena/internal/ib"
)

const maxLMC = 7

// lidSpace checks the LIDs that a file asks for. The zero value is ready.
type lidSpace struct {
	needed int
	claims []lidClaim
}

// lidClaim is an end port that is given its LIDs on a line.
type lidClaim struct {
	port *Port
	line int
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

// claim notes the LIDs that a port is given on a line.
func (s *lidSpace) claim(p *Port, line int) error {
	if p.LID&p.LMC.Mask() != 0 {
		return fmt.Errorf("with an LMC of %d, a LID is a multiple of %d, and %d is not",
			p.LMC, 1<<p.LMC, p.LID)
	}
	s.claims = append(s.claims, lidClaim{port: p, line: line})
	return nil
}

// findRepeats reports each port that is given a LID which an earlier one of its subnet has.
func (s *lidSpace) findRepeats(cables []Cable, report func(p *Port, line int, err error)) {
	type address struct {
		subnet *Port
		lid    ib.LID
	}
	subnets := subnetsOf(cables)
	lines := make(map[address]int, len(s.claims))
claims:
	for _, c := range s.claims {
		subnet := subnets.of(c.port)
		first, last := c.port.LID, c.port.LID|c.port.LMC.Mask()
		for lid := first; lid <= last; lid++ {
			if line, taken := lines[address{subnet, lid}]; taken {
				report(c.port, c.line, fmt.Errorf("LID %d is already given on line %d", lid, line))
				continue claims
			}
		}
		for lid := first; lid <= last; lid++ {
			lines[address{subnet, lid}] = c.line
		}
	}
}

package pci

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/verbena-ib/verbena/internal/ib"
)

// Generation is that of PCI Express, from 1 to 6. It is also how registers encode a link's speed.
type Generation uint8

// transferRates returns the speed of each generation, in GT/s.
func transferRates() []float64 { return []float64{1: 2.5, 5, 8, 16, 32, 64} }

// GTps returns the generation's speed.
func (g Generation) GTps() float64 { return transferRates()[g] }

// ParseSpeed reads a link's speed in GT/s, as in 16, 16GT/s or Linux's "16.0 GT/s PCIe".
func ParseSpeed(text string) (Generation, error) {
	number := strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(text), " pcie"), "gt/s")
	speed, _ := strconv.ParseFloat(strings.TrimSpace(number), 64) // no generation has the speed 0
	generation := slices.Index(transferRates(), speed)
	if generation < 1 {
		return 0, fmt.Errorf("a link's speed is 2.5, 5, 8, 16, 32 or 64 GT/s, not %q", text)
	}
	return Generation(generation), nil
}

// Lanes is the width of a link.
type Lanes uint8

// ParseWidth reads a link's width, as in 16 or x16.
func ParseWidth(text string) (Lanes, error) {
	lanes, _ := strconv.Atoi(strings.TrimPrefix(strings.ToLower(text), "x")) // no link has 0
	if !slices.Contains([]int{1, 2, 4, 8, 16}, lanes) {
		return 0, fmt.Errorf("a link's width is 1, 2, 4, 8 or 16, not %q", text)
	}
	return Lanes(lanes), nil
}

// Link is a PCI Express link.
type Link struct {
	Generation Generation
	Lanes      Lanes
}

// linkFor returns the link that real adapters of a rate have. UCX takes it as a limit on bandwidth.
func linkFor(rate ib.Rate) Link {
	for _, link := range []Link{{3, 8}, {3, 16}, {4, 16}, {5, 16}} {
		if link.Generation.GTps()*float64(link.Lanes) > rate.Gbps() {
			return link
		}
	}
	return Link{Generation: 6, Lanes: 16}
}

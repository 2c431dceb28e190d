package topology

// This file reads speeds as the diagnostics spell them.

import (
	"strconv"
	"strings"

	"github.com/verbena-ib/verbena/internal/ib"
)

// parseLaneSpeed reads a lane's Gb/s, such as "25" or "25.78125", or a speed's name.
func parseLaneSpeed(text string) (ib.Speed, bool) {
	gbps, err := strconv.ParseFloat(text, 64)
	if err != nil {
		rate, err := ib.ParseRate("1x" + strings.Trim(text, "()"))
		return rate.Speed, err == nil
	}
	// The signalling rate is up to a sixteenth above the nominal one.
	for speed := ib.SDR; speed <= ib.XDR; speed++ {
		nominal := ib.Rate{Width: 1, Speed: speed}.Gbps()
		if gbps >= nominal && gbps <= nominal*17/16 {
			return speed, true
		}
	}
	return 0, false
}

// higher returns the greater width and the greater speed of two rates.
func higher(a, b ib.Rate) ib.Rate {
	return ib.Rate{Width: max(a.Width, b.Width), Speed: max(a.Speed, b.Speed)}
}

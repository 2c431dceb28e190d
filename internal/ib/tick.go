package ib

import (
	"math"
	"time"
)

// A tick is the unit of PortXmitWait. A port chooses it as a multiple of the time that one lane
// takes for ten bits (IBA 16.1.3.2). Verbena's is as near to SDR's 4 ns as the speed allows.

// tenBits returns the nanoseconds that a lane takes for ten bits.
func (s Speed) tenBits() float64 { return 10 / Rate{Width: 1, Speed: s}.Gbps() }

// TickCode returns PortSamplesControl's Tick for a link of the speed: that multiple, less one.
func (s Speed) TickCode() uint8 { return uint8(math.Round(SDR.tenBits()/s.tenBits())) - 1 }

// Ticks returns a time in the ticks of a link of the speed.
func (s Speed) Ticks(d time.Duration) float64 {
	return float64(d.Nanoseconds()) / (float64(s.TickCode()+1) * s.tenBits())
}

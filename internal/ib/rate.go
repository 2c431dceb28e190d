package ib

import (
	"fmt"
	"math/bits"
	"slices"
	"strconv"
	"strings"
)

// Width is the number of lanes in a link.
type Width uint8

// widths lists the widths in the order of their bits in PortInfo.
func widths() []Width { return []Width{1, 4, 8, 12, 2} }

// Code returns the width's encoding in PortInfo and in verbs.
func (w Width) Code() uint8 { return 1 << slices.Index(widths(), w) }

// Widths is a set of widths, as in PortInfo's LinkWidthSupported: the OR of their codes.
type Widths uint8

// AndLess returns the set of the width and all lesser ones.
func (w Width) AndLess() (set Widths) {
	for _, other := range widths() {
		if other <= w {
			set |= Widths(other.Code())
		}
	}
	return set
}

// Best returns the greatest width in the set, or 0.
func (s Widths) Best() (best Width) {
	for i, w := range widths() {
		if s>>i&1 != 0 {
			best = max(best, w)
		}
	}
	return best
}

// Speed is the signalling rate of one lane.
type Speed uint8

// The speeds, slowest first.
const (
	SDR Speed = iota
	DDR
	QDR
	FDR10
	FDR
	EDR
	HDR
	NDR
	XDR
)

func speedNames() []string {
	return []string{"SDR", "DDR", "QDR", "FDR10", "FDR", "EDR", "HDR", "NDR", "XDR"}
}

// String returns the speed's usual abbreviation.
func (s Speed) String() string {
	if s > XDR {
		return fmt.Sprintf("speed %d", uint8(s))
	}
	return speedNames()[s]
}

// Code returns the speed's encoding in ibv_port_attr's active_speed. That byte has no bit for XDR,
// which shows as NDR.
func (s Speed) Code() uint8 { return 1 << min(s, NDR) }

// Speeds is a set of speeds, with a bit for each Speed.
type Speeds uint16

// Only returns the set of just the speed.
func (s Speed) Only() Speeds { return 1 << s }

// AndLess returns the set of the speed and all lesser ones.
func (s Speed) AndLess() Speeds { return 2<<s - 1 }

// Best returns the greatest speed in the set, or SDR.
func (s Speeds) Best() Speed { return Speed(bits.Len16(uint16(s|1)) - 1) }

// Rate is a link's width and speed.
type Rate struct {
	Width Width
	Speed Speed
}

// DefaultRate returns 4xEDR, which is 100 Gb/s.
func DefaultRate() Rate { return Rate{Width: 4, Speed: EDR} }

// Gbps returns the nominal rate, as Linux reports it.
func (r Rate) Gbps() float64 {
	perLane := [...]float64{
		SDR: 2.5, DDR: 5, QDR: 10, FDR10: 10, FDR: 14, EDR: 25, HDR: 50, NDR: 100, XDR: 200,
	}
	return float64(r.Width) * perLane[r.Speed]
}

// Meet returns the rate that a link between ports of the two rates settles on.
func (r Rate) Meet(other Rate) Rate {
	return Rate{Width: min(r.Width, other.Width), Speed: min(r.Speed, other.Speed)}
}

// RateCode is the encoding of a rate in a PathRecord or an MCMemberRecord (enum ibv_rate).
type RateCode uint8

// codedRates returns the rates in Gb/s, indexed by RateCode. Codes 0 and 1 stand for none.
func codedRates() []float64 {
	return []float64{
		2: 2.5, 10, 30, 5, 20, 40, 60, 80, 120,
		11: 14, 56, 112, 168, 25, 100, 200, 300,
		19: 28, 50, 400, 600, 800, 1200,
	}
}

// Gbps decodes the rate. It is 0 for an unknown code.
func (c RateCode) Gbps() float64 {
	if rates := codedRates(); int(c) < len(rates) {
		return rates[c]
	}
	return 0
}

// RateCodeOf returns the code of the greatest rate that is at most the given one.
func RateCodeOf(gbps float64) (best RateCode) {
	for code, rate := range codedRates() {
		if rate <= gbps && rate > best.Gbps() {
			best = RateCode(code)
		}
	}
	return best
}

// String spells the rate as ibnetdiscover does.
func (r Rate) String() string { return fmt.Sprintf("%dx%v", r.Width, r.Speed) }

// ParseRate reads a rate such as "4xEDR", "4X EDR", "EDR" or, for four lanes,
// "100" or "100 Gb/s".
func ParseRate(s string) (Rate, error) {
	text := strings.ToUpper(strings.Join(strings.Fields(s), ""))
	if rate, ok := parseGbps(text); ok {
		return rate, nil
	}
	lanes, name, found := strings.Cut(text, "X")
	if !found {
		lanes, name = "4", text
	}
	width, err := strconv.ParseUint(lanes, 10, 8)
	speed := slices.Index(speedNames(), name)
	if err != nil || speed < 0 || !slices.Contains(widths(), Width(width)) {
		return Rate{}, fmt.Errorf(
			"%q is not a rate such as 4xEDR: widths are 1, 2, 4, 8 and 12, and speeds are %s",
			s, strings.Join(speedNames(), ", "))
	}
	return Rate{Width: Width(width), Speed: Speed(speed)}, nil
}

// ParseWidth reads a width such as "4x".
func ParseWidth(text string) (_ Width, ok bool) {
	lanes, hasX := strings.CutSuffix(strings.ToLower(text), "x")
	n, err := strconv.ParseUint(strings.TrimSpace(lanes), 10, 8)
	if !hasX || err != nil || !slices.Contains(widths(), Width(n)) {
		return 0, false
	}
	return Width(n), true
}

// parseGbps reads a number of Gb/s, in upper case and without spaces, as a rate of four lanes.
func parseGbps(text string) (Rate, bool) {
	number, _, _ := strings.Cut(text, "G")
	unit := text[len(number):]
	gbps, err := strconv.Atoi(number)
	if err != nil || !slices.Contains([]string{"", "G", "GB/S", "GB/SEC", "GBPS"}, unit) {
		return Rate{}, false
	}
	for speed := SDR; speed <= XDR; speed++ {
		if rate := (Rate{Width: 4, Speed: speed}); rate.Gbps() == float64(gbps) {
			return rate, true
		}
	}
	return Rate{}, false
}

package ib

import (
	"fmt"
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
)

func speedNames() []string {
	return []string{"SDR", "DDR", "QDR", "FDR10", "FDR", "EDR", "HDR", "NDR"}
}

func (s Speed) String() string { return speedNames()[s] }

// Code returns the speed's encoding in verbs.
func (s Speed) Code() uint8 { return 1 << s }

// Rate is a link's width and speed.
type Rate struct {
	Width Width
	Speed Speed
}

// DefaultRate returns 100 Gb/s.
func DefaultRate() Rate { return Rate{4, EDR} }

// Gbps returns the nominal rate, as Linux reports it.
func (r Rate) Gbps() float64 {
	return float64(r.Width) * [...]float64{2.5, 5, 10, 10, 14, 25, 50, 100}[r.Speed]
}

// Meet returns the rate that a link between ports of the two rates settles on.
func (r Rate) Meet(other Rate) Rate {
	return Rate{min(r.Width, other.Width), min(r.Speed, other.Speed)}
}

// String spells the rate as ibnetdiscover does.
func (r Rate) String() string { return fmt.Sprintf("%dx%v", r.Width, r.Speed) }

// ParseRate reads a rate such as "4xEDR", "4X EDR", "EDR" or, for four lanes,
// "100" or "100 Gb/s".
func ParseRate(s string) (Rate, error) {
	text := strings.ToUpper(strings.Join(strings.Fields(s), ""))
	bad := fmt.Errorf("%q is not a rate such as 4xEDR: widths are 1, 2, 4, 8 and 12, and speeds are %s",
		s, strings.Join(speedNames(), ", "))
	if number, _, _ := strings.Cut(text, "G"); slices.Contains([]string{"", "G", "GB/S", "GB/SEC", "GBPS"}, text[len(number):]) {
		gbps, err := strconv.Atoi(number)
		for speed := SDR; err == nil && speed <= NDR; speed++ {
			if r := (Rate{4, speed}); r.Gbps() == float64(gbps) {
				return r, nil
			}
		}
	}
	lanes, name, found := strings.Cut(text, "X")
	if !found {
		lanes, name = "4", text
	}
	width, err := strconv.ParseUint(lanes, 10, 8)
	speed := slices.Index(speedNames(), name)
	if err != nil || speed < 0 || !slices.Contains(widths(), Width(width)) {
		return Rate{}, bad
	}
	return Rate{Width(width), Speed(speed)}, nil
}

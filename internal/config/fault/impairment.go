package fault

// This file reads and writes the settings of a link's impairment.

import (
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
)

// Impairing returns the fault that gives the cables at a place an impairment.
func Impairing(place string, i fabric.Impairment) Fault {
	settings := At(Impair, place)
	maps.Copy(settings, SettingsOf(i))
	return Fault{Action: Impair, Place: place, Impairment: i, Settings: settings}
}

// Degraded returns the fault that has the link at a place run at a rate below the one that its
// ends support.
func Degraded(place string, rate, supported ib.Rate) Fault {
	var i fabric.Impairment
	if rate.Width != supported.Width {
		i.Width = rate.Width
	}
	if rate.Speed != supported.Speed {
		i.Speed = rate.Speed.Only()
	}
	return Impairing(place, i)
}

// SettingsOf writes an impairment as Parse reads it. It returns nil for a perfect cable.
func SettingsOf(i fabric.Impairment) Settings {
	if i == (fabric.Impairment{}) {
		return nil
	}
	s := Settings{}
	put := func(key string, isSet bool, value string) {
		if isSet {
			s[key] = value
		}
	}
	put("loss", i.Loss != 0, formatChance(i.Loss))
	put("corrupt", i.Corrupt != 0, formatChance(i.Corrupt))
	put("duplicate", i.Duplicate != 0, formatChance(i.Duplicate))
	put("reorder", i.Reorder != 0, formatChance(i.Reorder))
	put("delay", i.Delay != 0, formatTime(i.Delay))
	put("rate", i.BitsPerSecond != 0, formatBitRate(i.BitsPerSecond))
	put("width", i.Width != 0, fmt.Sprintf("%dx", i.Width))
	put("speed", i.Speed != 0, i.Speed.Best().String())
	put("ber", i.BitErrorRate != 0, formatNumber(i.BitErrorRate))
	put("overrun", i.Overrun != 0, formatChance(i.Overrun))
	put("flap", i.Flap != fabric.Flap{}, formatTime(i.Flap.Up)+"/"+formatTime(i.Flap.Down))
	return s
}

// formatNumber leaves out the digits that scaling a decimal number has added to it.
func formatNumber(n float64) string { return strconv.FormatFloat(n, 'g', 14, 64) }

func formatChance(chance float64) string { return formatNumber(100*chance) + "%" }

func formatTime(d time.Duration) string { return strings.Replace(d.String(), "µ", "u", 1) }

func formatBitRate(bitsPerSecond float64) string {
	switch {
	case bitsPerSecond >= 1e9:
		return formatNumber(bitsPerSecond/1e9) + "Gb/s"
	case bitsPerSecond >= 1e6:
		return formatNumber(bitsPerSecond/1e6) + "Mb/s"
	}
	return formatNumber(bitsPerSecond/1e3) + "kb/s"
}

// parseWidth reads a number of lanes, such as 1x or 1.
func parseWidth(value string) (ib.Width, error) {
	lanes := strings.TrimSuffix(strings.ToLower(value), "x")
	width, ok := ib.ParseWidth(lanes + "x")
	if !ok {
		return 0, fmt.Errorf("width is 1x, 2x, 4x, 8x or 12x, not %q", value)
	}
	return width, nil
}

func parseSpeed(value string) (ib.Speeds, error) {
	speeds := map[string]ib.Speeds{}
	for s := ib.SDR; s <= ib.XDR; s++ {
		speeds[s.String()] = s.Only()
	}
	return choose("speed", value, speeds)
}

func parseBitErrorRate(value string) (float64, error) {
	const worst = 1e-3 // a worse link would not train
	rate, err := strconv.ParseFloat(value, 64)
	inRange := rate >= 0 && rate <= worst
	if err != nil || !inRange {
		return 0, fmt.Errorf("ber is a bit's chance of an error, such as 1e-12 and at most 1e-3, not %q", value)
	}
	return rate, nil
}

// parseFlap reads UP/DOWN, or UP alone. The link is then down for as long, but for at most a second.
func parseFlap(value string) (fabric.Flap, error) {
	const shortest = 100 * time.Millisecond // a subnet manager needs time to come to rest
	upText, downText, hasDown := strings.Cut(value, "/")
	up, err := time.ParseDuration(upText)
	down := min(up, time.Second)
	if hasDown && err == nil {
		down, err = time.ParseDuration(downText)
	}
	if err != nil || min(up, down) < shortest {
		return fabric.Flap{}, fmt.Errorf(
			"flap is a time up, or times up and down, such as 30s or 30s/5s, each at least %v, not %q",
			shortest, value)
	}
	return fabric.Flap{Up: up, Down: down}, nil
}

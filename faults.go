package verbena

// This file injects the faults of hardware.

import (
	"fmt"
	"maps"
	"strconv"
	"time"

	"github.com/verbena-ib/verbena/internal/config/fault"
)

// apply injects a fault, and returns once the subnet manager has dealt with it.
func (f *Fabric) apply(action fault.Action, place string, particulars fault.Settings) error {
	settings := fault.Settings{"do": string(action), "place": place}
	maps.Copy(settings, particulars)
	parsed, err := fault.Parse(settings)
	if err != nil {
		return err
	}
	return f.running().Apply(parsed)
}

// Disable removes the adapters at a place without warning, as a surprise hot removal does. Like
// every change to a fabric, it returns once the subnet manager has dealt with it.
func (f *Fabric) Disable(place string) error { return f.apply(fault.Disable, place, nil) }

// DisableOrderly removes the adapters at a place as unloading their driver does. Their peers are
// disconnected, and their multicast groups are left.
func (f *Fabric) DisableOrderly(place string) error {
	return f.apply(fault.Disable, place, fault.Settings{"orderly": "true"})
}

// HostDown crashes a host, or a list of hosts. Its links go down with nothing sent to its peers.
// Goroutines that use it go on, and find its adapters removed.
func (f *Fabric) HostDown(name string) error { return f.apply(fault.HostDown, name, nil) }

// HostUp starts a host that has crashed, with all of its adapters and with cleared counters.
func (f *Fabric) HostUp(name string) error { return f.apply(fault.HostUp, name, nil) }

// Enable puts the adapters at a place back. Devices that were open must be opened again.
func (f *Fabric) Enable(place string) error { return f.apply(fault.Enable, place, nil) }

// LinkDown cuts the cables at a place.
func (f *Fabric) LinkDown(place string) error { return f.apply(fault.LinkDown, place, nil) }

// LinkUp mends the cables at a place.
func (f *Fabric) LinkUp(place string) error { return f.apply(fault.LinkUp, place, nil) }

// SwitchDown powers a switch off. The subnet manager runs on the first switch, and stops with it.
func (f *Fabric) SwitchDown(name string) error { return f.apply(fault.SwitchDown, name, nil) }

// SwitchUp powers a switch on.
func (f *Fabric) SwitchUp(name string) error { return f.apply(fault.SwitchUp, name, nil) }

// Impairment makes a cable faulty, in both directions. The zero value is a perfect cable.
type Impairment struct {
	// Loss, Corrupt, Duplicate and Reorder are each packet's chances, from 0 to 1, of being
	// lost, of having a bit flipped, of arriving twice, and of being overtaken.
	Loss, Corrupt, Duplicate, Reorder float64
	// Delay is added to each packet's journey.
	Delay time.Duration
	// BitsPerSecond limits the cable's rate, unless it is 0.
	BitsPerSecond float64
	// Width, in lanes, and Speed, such as "QDR", have the link train below what its ends support.
	Width int
	Speed string
	// BitErrorRate is each bit's chance of being flipped, up to 0.001. Symbol errors accrue on an
	// idle link too.
	BitErrorRate float64
	// Overrun is each data packet's chance of finding no receive buffer.
	Overrun float64
	// FlapUp and FlapDown are how long the link is up and down in turn, each at least 100 ms.
	// Without FlapDown it is down for FlapUp, but for at most a second.
	FlapUp, FlapDown time.Duration
}

// Impair sets the faults of the cables at a place, in place of those that they had.
func (f *Fabric) Impair(place string, i Impairment) error {
	percentage := func(chance float64) string { return fmt.Sprint(100*chance, "%") }
	settings := fault.Settings{
		"loss":      percentage(i.Loss),
		"corrupt":   percentage(i.Corrupt),
		"duplicate": percentage(i.Duplicate),
		"reorder":   percentage(i.Reorder),
		"delay":     i.Delay.String(),
		"ber":       fmt.Sprint(i.BitErrorRate),
		"overrun":   percentage(i.Overrun),
	}
	if i.Width != 0 {
		settings["width"] = strconv.Itoa(i.Width)
	}
	if i.Speed != "" {
		settings["speed"] = i.Speed
	}
	if i.FlapDown != 0 {
		settings["flap"] = fmt.Sprintf("%v/%v", i.FlapUp, i.FlapDown)
	} else if i.FlapUp != 0 {
		settings["flap"] = i.FlapUp.String()
	}
	if i.BitsPerSecond != 0 {
		settings["rate"] = fmt.Sprint(i.BitsPerSecond/1e3, "k")
	}
	return f.apply(fault.Impair, place, settings)
}

// SetCounter gives a counter of the ports at a place a value, from which it counts on. The counter
// has its name in perfquery's output or in sysfs, such as "SymbolErrorCounter" or "symbol_error".
func (f *Fabric) SetCounter(place, counter string, value uint64) error {
	settings := fault.Settings{"counter": counter, "value": strconv.FormatUint(value, 10)}
	return f.apply(fault.SetCounter, place, settings)
}

// Fault is a fault that is in force, as `verbena faults` shows it.
type Fault struct {
	// Place is where it is. A cable has the place of one end, and a failure that is everywhere has none.
	Place string
	// Command and Undo are the command lines that inject it and undo it.
	Command, Undo string
}

// Faults returns the faults in force.
func (f *Fabric) Faults() (all []Fault, err error) {
	faults, err := f.running().Faults()
	for _, one := range faults {
		all = append(all, Fault{Place: one.Fault["place"], Command: one.Fault.Command(), Undo: one.Undo.Command()})
	}
	return all, err
}

package fault

// This file reads the settings of SetCounter.

import (
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
)

// Counter is any counter of a port.
type Counter struct {
	Performance ib.Counter // of the performance agent, unless IsHardware or IsBySL
	Hardware    ib.HWCounter
	IsHardware  bool

	// With IsBySL, it is the port's data of one SL in one direction.
	IsBySL    bool
	Direction fabric.Direction
	SL        ib.SL
}

// largest returns the largest value that the counter can be given.
func (c Counter) largest() uint64 {
	if c.IsHardware || c.IsBySL {
		return math.MaxUint32
	}
	return math.MaxUint64
}

// Counters returns the counters that can be set, by their names in perfquery's output and in sysfs.
func Counters() map[string]Counter {
	all := map[string]Counter{}
	for c := range ib.NumCounters {
		all[c.Name()] = Counter{Performance: c}
		all[c.String()] = Counter{Performance: c}
	}
	for c := range ib.NumHWCounters {
		all[c.String()] = Counter{Hardware: c, IsHardware: true}
	}
	for sl := range ib.MaxSL + 1 {
		all[fmt.Sprintf("XmtDataSL%d", sl)] = Counter{IsBySL: true, Direction: fabric.Sent, SL: sl}
		all[fmt.Sprintf("RcvDataSL%d", sl)] = Counter{IsBySL: true, Direction: fabric.Received, SL: sl}
	}
	return all
}

func counterKeys() []string { return []string{"counter", "value"} }

// setCounter sets the counter and its value, whose range depends on the counter.
func (f *Fault) setCounter(name, value string) (err error) {
	if name == "" || value == "" {
		return errors.New("counter set needs a counter and a value")
	}
	f.Counter, err = choose("counter", name, Counters())
	if err != nil {
		return fmt.Errorf("there is no counter %q; 'verbena counter set --help' lists them", name)
	}
	largest := f.Counter.largest()
	if value == "max" {
		f.Value = largest
		return nil
	}
	f.Value, err = strconv.ParseUint(value, 10, 64)
	if err != nil || f.Value > largest {
		return fmt.Errorf("the value of %s is max, or a number from 0 to %d, not %q", name, largest, value)
	}
	return nil
}

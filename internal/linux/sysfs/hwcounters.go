//go:build linux

package sysfs

import (
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/ib"
)

// A lifespan is how old a value of hw_counters may be. Those here are always current, which any lifespan allows.
const (
	defaultLifespan = 10 * time.Millisecond
	longestLifespan = 10 * time.Second
)

// hwCountersDir is /sys/class/infiniband/NAME/ports/N/hw_counters.
func hwCountersDir(d *device.Device, port ib.PortNum) Dir {
	return func() entries {
		files := entries{"lifespan": lifespanFile(d, port)}
		for c := range ib.NumHWCounters {
			files[c.String()] = File(func() string {
				return strconv.FormatUint(uint64(d.Adapter.HWCounters(port)[c]), 10)
			})
		}
		return files
	}
}

// lifespanFile has a port's lifespan in milliseconds.
func lifespanFile(d *device.Device, port ib.PortNum) WritableFile {
	get := func() string {
		lifespan, isSet := d.CounterLifespans[port]
		if !isSet {
			lifespan = defaultLifespan
		}
		return strconv.FormatInt(lifespan.Milliseconds(), 10)
	}
	set := func(value string) error {
		ms, err := strconv.ParseInt(strings.TrimSuffix(value, "\n"), 10, 32)
		if err != nil || ms < 0 || ms > longestLifespan.Milliseconds() {
			return cause.Refuse("set the counters' lifespan", unix.EINVAL,
				"it is from 0 to %d milliseconds, not %q", longestLifespan.Milliseconds(), value)
		}
		if d.CounterLifespans == nil {
			d.CounterLifespans = map[ib.PortNum]time.Duration{}
		}
		d.CounterLifespans[port] = time.Duration(ms) * time.Millisecond
		return nil
	}
	return WritableFile{File: get, Set: set}
}

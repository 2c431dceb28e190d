//go:build linux

package main

import (
	"errors"
	"os/exec"
	"time"

	"golang.org/x/sys/unix"
)

func startTime() *figure {
	return &figure{name: "time of `run -- true`", unit: "ms", measure: func() (float64, error) {
		start := time.Now()
		err := exec.Command("verbena", "run", "--", "true").Run()
		return time.Since(start).Seconds() * 1000, err
	}}
}

// peakMemory is a script that prints the peak resident size of the fabric that runs it.
const peakMemory = "grep VmHWM /proc/$PPID/status"

func startMemory() *figure {
	return &figure{name: "memory of `run`", unit: "MiB", measure: func() (float64, error) {
		kib, err := scrape(`(\d+) kB`, onFabric("", "sh", "-c", peakMemory)...)
		return kib / 1024, err
	}}
}

// idleLoad watches a fabric on which a program has a device open and waits for an event.
func idleLoad() *figure {
	return &figure{name: "CPU of an idle fabric", unit: "% of a core", measure: func() (percent float64, err error) {
		cmd := exec.Command("verbena", "run", "--", "sh", "-c", "ibv_asyncwatch >/dev/null & sleep 3")
		if err := cmd.Start(); err != nil {
			return 0, err
		}
		const watch = 2 * time.Second
		clock := int32(^cmd.Process.Pid<<3 | 2) // what clock_getcpuclockid gives
		var before, after unix.Timespec
		time.Sleep(500 * time.Millisecond)
		err = unix.ClockGettime(clock, &before)
		time.Sleep(watch)
		err = errors.Join(err, unix.ClockGettime(clock, &after), cmd.Wait())
		return 100 * float64(after.Nano()-before.Nano()) / float64(watch), err
	}}
}

// Commands that use no RDMA.
const (
	python  = "/usr/bin/python3 -c 'import argparse, asyncio, json'"
	compile = "cc -D_GNU_SOURCE -c test/testdata/scenario/rig.c -o /dev/null"
)

// ordinary times a command, on a fabric that is up or without one.
func ordinary(name, command string, inside bool) *figure {
	argv := []string{"sh", "-ec", "start=$(date +%s%N); for i in 1 2 3 4 5 6 7 8 9 10; do " + command + "; done; echo $((($(date +%s%N) - start) / 10000))e-3"}
	if inside {
		name, argv = name+" on a fabric", onFabric(direct, argv...)
	}
	return &figure{name: name, unit: "ms", measure: func() (float64, error) { return scrape(`^(\d+e-3)`, argv...) }}
}

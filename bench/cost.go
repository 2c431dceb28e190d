//go:build linux

package main

// This file measures what a fabric costs to start and to keep, and what it costs other programs.

import (
	"context"
	"errors"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

func costTargets() []target {
	return []target{
		{of: startTime(), limit: atMost(100)},
		{of: startMemory(), limit: atMost(40)},
		{of: idleLoad(), limit: atMost(1)},
		slowdown("a Python start", "/usr/bin/python3 -c 'import argparse, asyncio, json'"),
		slowdown("a compile", "cc -D_GNU_SOURCE -c test/testdata/scenario/rig.c -o /dev/null"),
	}
}

func startTime() *figure {
	measure := func(ctx context.Context) (float64, error) {
		cmd := command(ctx, "verbena", "run", "--", "true")
		start := time.Now()
		err := cmd.Run()
		return time.Since(start).Seconds() * 1000, explain(ctx, cmd, err)
	}
	return &figure{name: "time of `run -- true`", unit: "ms", measure: measure}
}

// startMemory is the peak resident size of a fabric that runs only a shell.
func startMemory() *figure {
	measure := func(ctx context.Context) (float64, error) {
		peakKiB, err := scrape(ctx, `(\d+) kB`, onFabric(direct, shell("grep VmHWM /proc/$PPID/status")))
		return peakKiB / 1024, err
	}
	return &figure{name: "memory of `run`", unit: "MiB", measure: measure}
}

// idleLoad watches a fabric on which a program has a device open and waits for an event.
func idleLoad() *figure {
	const (
		settle = 500 * time.Millisecond
		watch  = 2 * time.Second
	)
	measure := func(ctx context.Context) (float64, error) {
		cmd := command(ctx, onFabric(direct, shell("ibv_asyncwatch >/dev/null & sleep 3"))...)
		if err := cmd.Start(); err != nil {
			return 0, err
		}
		time.Sleep(settle)
		before, errBefore := cpuTime(cmd.Process.Pid)
		time.Sleep(watch)
		after, errAfter := cpuTime(cmd.Process.Pid)
		err := errors.Join(errBefore, errAfter, explain(ctx, cmd, cmd.Wait()))
		return 100 * float64(after-before) / float64(watch), err
	}
	return &figure{name: "CPU of an idle fabric", unit: "% of a core", measure: measure}
}

// cpuTime returns the time for which all the threads of a process have run.
func cpuTime(pid int) (time.Duration, error) {
	const cpuClockSched = 2
	clock := int32(^pid<<3 | cpuClockSched) // what clock_getcpuclockid returns
	var t unix.Timespec
	err := unix.ClockGettime(clock, &t)
	return time.Duration(t.Nano()), err
}

// slowdown compares the time of a command that uses no RDMA, on a running fabric and without one.
func slowdown(name, command string) target {
	argv := shell(meanTimeScript(command, 1))
	return target{
		of:   &figure{name: name + " on a fabric", unit: "ms", measure: scraper(meanTime, onFabric(direct, argv))},
		over: &figure{name: name, unit: "ms", measure: scraper(meanTime, argv)},
	}
}

// meanTime is the pattern of what meanTimeScript prints.
const meanTime = `^(\d+e-3) ms`

// meanTimeScript returns a script that runs some commands ten times, and prints the mean time of
// one command. count says how many commands there are.
func meanTimeScript(commands string, count int) string {
	return `
		start=$(date +%s%N)
		for i in 1 2 3 4 5 6 7 8 9 10; do ` + commands + `; done
		microseconds=$((($(date +%s%N) - start) / 1000))
		echo "$((microseconds / 10 / ` + strconv.Itoa(count) + `))e-3 ms"`
}

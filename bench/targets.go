//go:build linux

package main

import "slices"

const (
	kib = 1 << 10
	mib = 1 << 20
	// bulk is the usual size of a large message.
	bulk = 64 * kib
)

// target is a limit on a figure or, if over is set, on the ratio of two figures.
type target struct {
	// group is the name by which -only can choose the target.
	group    string
	of, over *figure
	// limit is zero for a figure or ratio that is only reported.
	limit limit
}

// bound says on which side of a limit a value should lie.
type bound string

const (
	upperBound bound = "at most"
	lowerBound bound = "at least"
)

type limit struct {
	bound bound
	value float64
}

func atMost(value float64) limit { return limit{bound: upperBound, value: value} }

func atLeast(value float64) limit { return limit{bound: lowerBound, value: value} }

func (l limit) missedBy(value float64) bool {
	return l.bound == upperBound && value > l.value || l.bound == lowerBound && value < l.value
}

// targets returns all the targets, in the order of the report. guest is the -guest flag.
func targets(guest string) []target {
	return slices.Concat(
		inGroup("latency", latencyTargets()),
		inGroup("bandwidth", bandwidthTargets()),
		inGroup("guest", guestTargets(guest)),
		inGroup("library", libraryTargets()),
		inGroup("manager", managerTargets()),
		inGroup("scale", scaleTargets()),
		inGroup("ipoib", ipoibTargets()),
		inGroup("connections", connectionTargets()),
		inGroup("cost", costTargets()),
		inGroup("ranks", rankTargets()),
		inGroup("sanitizer", sanitizerTargets()),
		inGroup("roce", roceTargets()),
		inGroup("machines", machineTargets()),
		inGroup("view", viewTargets()),
	)
}

func inGroup(group string, targets []target) []target {
	for i := range targets {
		targets[i].group = group
	}
	return targets
}

func latencyTargets() []target {
	small := func(program string) *figure { return latency(program, direct, 2) }
	return []target{
		{of: small("ib_write_lat"), over: bareWrite(2), limit: atMost(1.5)},
		{of: small("ib_write_lat"), over: polledTCP().latency(2), limit: atMost(0.2)},
		{of: small("ib_write_lat"), over: sharedMemory().latency(2)},
		{of: small("ib_send_lat"), over: bareWrite(2), limit: atMost(2)},
		{of: small("ib_send_lat"), over: sharedMemory().latency(2), limit: atMost(1.5)},
		{of: small("ib_read_lat"), over: bareWrite(2), limit: atMost(2)},
		{of: latency("ib_atomic_lat", direct, 8), over: bareWrite(2), limit: atMost(3)},
		{of: small("ib_send_lat -c UD"), over: bareWrite(2), limit: atMost(3)},
		{of: small("ib_send_lat -c UD"), over: sharedMemory().latency(2), limit: atMost(1.5)},
		{of: small("ib_send_lat -e"), over: blockingTCP(), limit: atMost(1)},
		{of: latency("ib_write_lat", engine, 2), over: blockingTCP(), limit: atMost(1)},
		{of: meanLatency("ib_write_lat", engine), over: blockingTCP(), limit: atMost(1)},
	}
}

func bandwidthTargets() []target {
	var all []target
	for _, size := range []int{bulk, mib} {
		for _, program := range []string{"ib_write_bw", "ib_read_bw", "ib_send_bw"} {
			ours := bandwidth(program, direct, size)
			all = append(all, target{of: ours, over: bareCopy(size), limit: atLeast(0.75)})
		}
	}
	write := bandwidth("ib_write_bw", direct, bulk)
	return append(all, []target{
		{of: write, over: polledTCP().bandwidth(bulk)},
		{of: write, over: sharedMemory().bandwidth(bulk)},
		{of: messageRate(), over: bareWriteRate(), limit: atLeast(1.5)},
		{of: sendRate(), over: sharedMemory().messageRate(), limit: atLeast(0.5)},
		{of: manyQPs(), over: write, limit: atLeast(0.8)},
		{of: bandwidth("ib_write_bw", engine, bulk), over: bareCopy(bulk), limit: atLeast(0.35)},
	}...)
}

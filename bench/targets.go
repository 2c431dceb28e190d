//go:build linux

package main

import "slices"

const (
	direct = ""
	engine = "--no-direct"
	bulk   = 64 << 10
)

func targets(guest string) []target {
	groups := slices.Concat(latencyTargets(), bandwidthTargets(), guestTargets(guest), libraryTargets(),
		managerTargets(), scaleTargets(), ipoibTargets())
	return slices.Concat(groups, []target{
		{"connections", cycleRate(1), nil, atLeast, 1000},
		{"connections", cycleRate(1000), nil, atLeast, 1000},
		{"connections", cycleGrowth(), nil, atMost, 10},
		{"cost", startTime(), nil, atMost, 100},
		{"cost", startMemory(), nil, atMost, 40},
		{"cost", idleLoad(), nil, atMost, 1},
		{"cost", ordinary("a Python start", python, true), ordinary("a Python start", python, false), shown, 0},
		{"cost", ordinary("a compile", compile, true), ordinary("a compile", compile, false), shown, 0},
		{"ranks", eightRanks(), nil, atLeast, 10},
	})
}

func latencyTargets() []target {
	const group = "latency"
	small := func(program string) *figure { return latency(program, direct, 2) }
	return []target{
		{group, small("ib_write_lat"), bareWrite(2), atMost, 1.5},
		{group, small("ib_write_lat"), ucxLatency(tcp, 2), atMost, 0.2},
		{group, small("ib_write_lat"), ucxLatency(sharedMemory, 2), shown, 0},
		{group, small("ib_send_lat"), bareWrite(2), atMost, 2},
		{group, small("ib_read_lat"), bareWrite(2), atMost, 2},
		{group, latency("ib_atomic_lat", direct, 8), bareWrite(2), atMost, 3},
		{group, small("ib_send_lat -c UD"), bareWrite(2), atMost, 3},
		{group, small("ib_send_lat -e"), blockingTCP(), atMost, 1},
		{group, latency("ib_write_lat", engine, 2), blockingTCP(), atMost, 1},
		{group, meanLatency("ib_write_lat", engine), blockingTCP(), atMost, 1},
	}
}

func bandwidthTargets() (all []target) {
	const group = "bandwidth"
	for _, size := range []int{bulk, 1 << 20} {
		for _, program := range []string{"ib_write_bw", "ib_read_bw", "ib_send_bw"} {
			all = append(all, target{group, bandwidth(program, direct, size), bareCopy(size), atLeast, 0.75})
		}
	}
	write := bandwidth("ib_write_bw", direct, bulk)
	return append(all,
		target{group, write, ucxBandwidth(tcp, bulk), shown, 0},
		target{group, write, ucxBandwidth(sharedMemory, bulk), shown, 0},
		target{group, messageRate(), bareWriteRate(), atLeast, 1.5},
		target{group, manyQPs(), write, atLeast, 0.8},
		target{group, bandwidth("ib_write_bw", engine, bulk), bareCopy(bulk), atLeast, 0.35},
	)
}

func managerTargets() []target {
	const group = "manager"
	large, simulated := builtinManager(3), ibsimWithOpenSM(3)
	return []target{
		{group, large.time, simulated.time, atMost, 0.1},
		{group, large.memory, simulated.memory, atMost, 1},
		{group, openSM(2), ibsimWithOpenSM(2).time, shown, 0},
	}
}

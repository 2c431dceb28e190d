//go:build linux

package main

const (
	direct = ""
	engine = "--no-direct"
	bulk   = 64 << 10
)

func targets() []target {
	copyRate := bareCopy(bulk)
	writeLatency := latency("ib_write_lat", direct)
	small, large := builtinManager(2), builtinManager(3)
	simulated := ibsimWithOpenSM(3)
	return append([]target{
		{"data", writeLatency, polledTCP(), atMost, 0.2},
		{"data", writeLatency, bareWrite(), atMost, 1.5},
		{"data", bandwidth("ib_write_bw", direct, bulk), copyRate, atLeast, 0.6},
		{"data", bandwidth("ib_write_bw", engine, bulk), copyRate, atLeast, 0.25},
		{"data", latency("ib_write_lat", engine), blockingTCP(), atMost, 1},
		{"manager", large.time, simulated.time, atMost, 0.1},
		{"manager", large.memory, simulated.memory, atMost, 1},
		{"manager", openSM(2), ibsimWithOpenSM(2).time, atMost, 1},
		{"manager", large.time, small.time, atMost, tableGrowth},
		{"manager", large.memory, small.memory, atMost, tableGrowth},
		{"connections", cycleRate(1), nil, atLeast, 1000},
		{"connections", cycleRate(1000), nil, atLeast, 1000},
		{"connections", cycleGrowth(), nil, atMost, 10},
		{"cost", startTime(), nil, atMost, 100},
		{"cost", startMemory(), nil, atMost, 40},
		{"cost", idleLoad(), nil, atMost, 1},
	}, append(ipoibTargets(), libraryTargets()...)...)
}

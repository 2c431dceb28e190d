//go:build linux

package main

// This file compares RoCE with InfiniBand, inside a fabric.

func roceTargets() []target {
	const roce = "--roce"
	write := func(flags string) *figure { return bandwidth("ib_write_bw", flags, bulk) }
	small := func(flags string) *figure { return latency("ib_write_lat", flags, 2) }
	return []target{
		{of: write(roce), over: write(direct), limit: atLeast(0.95)},
		{of: small(roce), over: small(direct), limit: atMost(1.05)},
	}
}

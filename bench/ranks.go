//go:build linux

package main

// This file has the figures of whole MPI jobs, which run testdata/ranks.c on two cores.

import (
	"context"
	"fmt"
	"time"

	"github.com/verbena-ib/verbena/internal/shellword"
)

func rankTargets() []target {
	return []target{
		{of: overFabric().latency(), over: overSharedMemory().latency(), limit: atMost(2)},
		{of: overFabric().allreduces(8), over: overSharedMemory().allreduces(8), limit: atLeast(0.5)},
		{of: overFabric().allreduces(32), over: overSharedMemory().allreduces(32), limit: atLeast(0.5)},
		{of: overFabric().emptyJob(32), over: overSharedMemory().emptyJob(32), limit: atMost(2)},
	}
}

// mpiTransport is a way for the ranks of Open MPI, with UCX, to reach each other.
type mpiTransport struct {
	name string
	// job returns the command of a job that runs `ranks MODE`.
	job func(ranks int, mode string) []string
}

// mpirun returns a script that starts a job, with the transports of UCX_TLS. Whether its ranks yield
// when they are idle is for MPI to do or not.
func mpirun(tls string, yields bool, ranks int, program string) string {
	return fmt.Sprintf(`
		export UCX_TLS=%s,self OMPI_MCA_pml=ucx OMPI_MCA_btl=self
		export OMPI_MCA_opal_common_ucx_tls=any OMPI_MCA_opal_common_ucx_devices=any
		export OMPI_MCA_mpi_yield_when_idle=%v
		taskset -c 0,1 mpirun --allow-run-as-root --oversubscribe --bind-to none -n %d %s`,
		tls, yields, ranks, program)
}

// overFabric gives each rank a host. The ranks never yield, as on a cluster.
func overFabric() mpiTransport { return overFabricWith("on Verbena", "") }

// overFabricWith is overFabric with more flags of `verbena run`.
func overFabricWith(name, flags string) mpiTransport {
	job := func(ranks int, mode string) []string {
		program := "sh -c " + shellword.Quote("exec verbena on node$((OMPI_COMM_WORLD_RANK + 1)) -- ranks "+mode)
		script := mpirun("rc_verbs,ud_verbs", false, ranks, program)
		return onFabric(fmt.Sprint(flags, " --hcas 1 --hosts ", ranks), shell(script))
	}
	return mpiTransport{name: name, job: job}
}

// overSharedMemory is without Verbena. The ranks yield if there are more of them than cores.
func overSharedMemory() mpiTransport {
	job := func(ranks int, mode string) []string {
		return shell(mpirun("sm", ranks > 2, ranks, "ranks "+mode))
	}
	return mpiTransport{name: "on shared memory", job: job}
}

func (t mpiTransport) latency() *figure {
	return &figure{
		name:    "MPI latency " + t.name + ", 8 B",
		unit:    "µs",
		measure: scraper(`^([\d.]+) microseconds`, t.job(2, "latency")),
	}
}

func (t mpiTransport) allreduces(ranks int) *figure {
	return &figure{
		name:    fmt.Sprintf("%d ranks %s", ranks, t.name),
		unit:    "allreduces/s",
		slow:    true,
		measure: scraper(`^(\d+) allreduces`, t.job(ranks, "allreduce")),
	}
}

func (t mpiTransport) emptyJob(ranks int) *figure {
	return timeOf(fmt.Sprintf("empty job of %d ranks %s", ranks, t.name), t.job(ranks, "empty"))
}

// timeOf is how long a command takes from its start to its end.
func timeOf(name string, argv []string) *figure {
	measure := func(ctx context.Context) (float64, error) {
		start := time.Now()
		_, err := run(ctx, argv...)
		return time.Since(start).Seconds(), err
	}
	return &figure{name: name, unit: "s", slow: true, measure: measure}
}

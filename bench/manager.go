//go:build linux

package main

// This file measures how long subnet managers take to bring a fat tree up, and their memory.

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"time"

	"github.com/verbena-ib/verbena/internal/config/render"
	"github.com/verbena-ib/verbena/internal/config/topology"
)

// The numbers of hosts in full fat trees of 36-port switches.
const (
	twoLevelHosts   = 648
	threeLevelHosts = 11664
)

func managerTargets() []target {
	builtin := builtinManager(threeLevelHosts)
	simulated := openSMOnIbsim(threeLevelHosts)
	return []target{
		{of: builtin.time, over: simulated.time, limit: atMost(0.1)},
		{of: builtin.memory, over: simulated.memory, limit: atMost(1)},
		{of: openSMOnVerbena(twoLevelHosts).time, over: openSMOnIbsim(twoLevelHosts).time},
	}
}

// printUpTime is a line of script that reports that the fabric is up now.
const printUpTime = "\necho up $(date +%s.%N)\n"

// runOpenSM is a script that starts opensm, with $wrapper before it, and reports when it has brought
// the fabric up. It leaves the process id in $sm.
const runOpenSM = `
	$wrapper opensm -f log -d2 -s 0 >/dev/null &
	sm=$!
	until grep -qs 'SUBNET UP' log; do
		sleep 0.01
		kill -0 $sm
	done` + printUpTime

func builtinManager(hosts int) bringUp {
	const script = "grep -q ACTIVE /sys/class/infiniband/*/ports/1/state" +
		printUpTime +
		"cat /proc/$PPID/status"
	return newBringUp("built-in manager", hosts, onFabric("-f tree", shell(script)))
}

func openSMOnVerbena(hosts int) bringUp {
	const script = "wrapper=" + runOpenSM + "kill -9 $sm"
	return newBringUp("opensm on Verbena", hosts, onFabric("--sm none -f tree", shell(script)))
}

func openSMOnIbsim(hosts int) bringUp {
	const script = `
		ibsim -s -n -N 16000 -S 2000 -P 80000 -L 49152 tree >sim 2>&1 &
		sim=$!
		trap 'kill -9 $sim $sm' EXIT
		until grep -qs "@$IBSIM_SOCKNAME:ctl" /proc/net/unix; do
			sleep 0.01
			kill -0 $sim
		done
		export SIM_HOST=H-0256420000000010
		wrapper=ibsim-run` + runOpenSM + `
		cat /proc/$sim/status /proc/$sm/status`
	return newBringUp("opensm on ibsim", hosts, shell(script))
}

// bringUp is the cost of bringing a fabric up. Measuring time runs the programs, and memory only
// reports what that run found.
type bringUp struct{ time, memory *figure }

// newBringUp measures a command, which runs in a directory that has the fabric in the file "tree".
// The command must do printUpTime, and then print the /proc/PID/status of each of its processes.
func newBringUp(name string, hosts int, argv []string) bringUp {
	var (
		latest    bringUpRun
		latestErr error
	)
	measureTime := func(ctx context.Context) (float64, error) {
		latest, latestErr = runBringUp(ctx, hosts, argv)
		return latest.seconds, latestErr
	}
	reportMemory := func(context.Context) (float64, error) { return latest.peakKiB / 1024, latestErr }

	name = fmt.Sprintf("%s, %d hosts", name, hosts)
	return bringUp{
		time:   &figure{name: name, unit: "s", slow: true, timeout: longTimeout, measure: measureTime},
		memory: &figure{name: "memory of " + name, unit: "MiB", slow: true, measure: reportMemory},
	}
}

// bringUpRun is the outcome of one run. peakKiB is the sum over its processes.
type bringUpRun struct{ seconds, peakKiB float64 }

func runBringUp(ctx context.Context, hosts int, argv []string) (bringUpRun, error) {
	dir, err := os.MkdirTemp("", "bench-")
	if err != nil {
		return bringUpRun{}, err
	}
	defer os.RemoveAll(dir)
	if err := writeFatTree(filepath.Join(dir, "tree"), hosts); err != nil {
		return bringUpRun{}, err
	}
	cmd := command(ctx, argv...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(),
		"OSM_TMP_DIR="+dir,
		"OSM_CACHE_DIR="+dir,
		fmt.Sprint("IBSIM_SOCKNAME=bench", os.Getpid()),
	)

	// A command that has reported the time counts, even if it then fails to end its programs.
	start := float64(time.Now().UnixNano()) / 1e9
	output, runErr := outputOf(ctx, cmd)
	up, err := findNumber(`^up ([\d.]+)`, output)
	if err != nil {
		return bringUpRun{}, fmt.Errorf("the fabric did not come up: %w", cmp.Or(runErr, err))
	}
	outcome := bringUpRun{seconds: up - start}
	for _, match := range regexp.MustCompile(`(?m)^VmHWM:\s+(\d+)`).FindAllSubmatch(output, -1) {
		outcome.peakKiB += must(strconv.ParseFloat(string(match[1]), 64))
	}
	return outcome, nil
}

// writeFatTree writes a fat tree in the format of ibnetdiscover, which ibsim reads too.
func writeFatTree(path string, hosts int) error {
	tree, err := topology.FatTree(hosts, 1)
	if err != nil {
		return err
	}
	text, err := render.Fabric(tree, render.IBNetDiscover)
	if err != nil {
		return err
	}
	return os.WriteFile(path, text, 0o644)
}

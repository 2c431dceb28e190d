//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/verbena-ib/verbena/internal/config/render"
	"github.com/verbena-ib/verbena/internal/config/topology"
)

// hostsOf returns how many hosts a full tree of 36-port switches has.
func hostsOf(levels int) int { return map[int]int{2: 648, 3: 11664}[levels] }

// bringUp is the cost of bringing a fabric up. Measuring the time also finds the memory.
type bringUp struct{ time, memory *figure }

// awaitUp is a script that starts opensm, with a prefix, and waits for it.
const awaitUp = `%s opensm -f log -d2 -s 0 >/dev/null & sm=$!; until grep -qs 'SUBNET UP' log; do sleep 0.01; kill -0 $sm; done; `

// newBringUp runs a script in a directory that has the fabric as the file "tree".
// The script prints the time at which the fabric is up, and the status files of its processes.
func newBringUp(name string, levels int, script string) bringUp {
	name = fmt.Sprintf("%s, %d hosts", name, hostsOf(levels))
	var kib float64
	measure := func() (seconds float64, err error) {
		dir, err := os.MkdirTemp("", "bench-")
		if err != nil {
			return 0, err
		}
		defer os.RemoveAll(dir)
		if err := writeTree(dir+"/tree", hostsOf(levels)); err != nil {
			return 0, err
		}
		cmd := exec.Command("timeout", "900", "sh", "-ec", script)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "OSM_TMP_DIR="+dir, "OSM_CACHE_DIR="+dir, fmt.Sprint("IBSIM_SOCKNAME=bench", os.Getpid()))
		start := time.Now()
		output, err := cmd.CombinedOutput()
		kib = 0
		for line := range strings.Lines(string(output)) {
			if f := strings.Fields(line); len(f) > 1 {
				switch value, _ := strconv.ParseFloat(f[1], 64); f[0] {
				case "VmHWM:":
					kib += value
				case "up":
					seconds = value - float64(start.UnixNano())/1e9
				}
			}
		}
		if seconds <= 0 {
			return 0, fmt.Errorf("the fabric did not come up (%w):\n%s", errors.Join(err, errors.New("no time")), output)
		}
		return seconds, nil
	}
	return bringUp{
		&figure{name: name, unit: "s", measure: measure, slow: true},
		&figure{name: "memory of " + name, unit: "MiB", measure: func() (float64, error) { return kib / 1024, nil }, slow: true},
	}
}

func writeTree(path string, hosts int) error {
	tree, err := topology.FatTree(hosts, 1)
	if err != nil {
		return err
	}
	text, err := render.Fabric(tree, render.IBNetDiscover)
	return errors.Join(err, os.WriteFile(path, text, 0o644))
}

const sayUp = "echo up $(date +%s.%N); "

func builtinManager(levels int) bringUp {
	return newBringUp("built-in manager", levels, `verbena run -f tree -- sh -ec 'grep -q ACTIVE /sys/class/infiniband/*/ports/1/state; `+sayUp+`cat /proc/$PPID/status'`)
}

func openSM(levels int) *figure {
	return newBringUp("opensm on Verbena", levels, `verbena run --sm none -f tree -- sh -ec "`+strings.ReplaceAll(fmt.Sprintf(awaitUp, "")+sayUp+"kill -9 $sm", "$", `\$`)+`"`).time
}

func ibsimWithOpenSM(levels int) bringUp {
	const start = `ibsim -s -n -N 16000 -S 2000 -P 80000 -L 49152 tree >sim 2>&1 & sim=$!; trap 'kill -9 $sim $sm' EXIT
until grep -qs "@$IBSIM_SOCKNAME:ctl" /proc/net/unix; do sleep 0.01; kill -0 $sim; done; `
	return newBringUp("opensm on ibsim", levels, start+fmt.Sprintf(awaitUp, "SIM_HOST=H-0256420000000010 ibsim-run")+sayUp+"cat /proc/$sim/status /proc/$sm/status")
}

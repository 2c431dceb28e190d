//go:build linux

package main

import (
	"fmt"
	"os"
	"strings"
)

// guestTargets compares Verbena with Linux's Soft-RoCE, both inside one emulated machine.
func guestTargets(guest string) []target {
	if _, err := os.Stat(guest); err != nil {
		return nil
	}
	var script strings.Builder
	var output []byte
	cache, _ := os.UserCacheDir() // without it, the guest builds the library again
	fmt.Fprintf(&script, "export PATH=%s XDG_CACHE_HOME=%s\n", quote(os.Getenv("PATH")), quote(cache))
	add := func(program, options, unit string, column int) (ours, theirs *figure) {
		both := [2]*figure{}
		for i, stack := range []string{"Verbena", "Soft-RoCE"} {
			name, command := program+" on "+stack+", in a guest", program+" "+options+" -F -p PORT"
			argv := onFabric(direct, pair("verbena on node2 -- "+command, command+" localhost")...)
			if i == 1 {
				argv = pair(command, command+" 192.0.2.1")
			}
			for _, word := range argv {
				script.WriteString(quote(word) + " ")
			}
			fmt.Fprintf(&script, "| sed 's/^/%s:/'\n", name)
			both[i] = &figure{name: name, unit: unit, measure: func() (float64, error) { return find("^"+name+":"+perftestColumn(column), output) }}
		}
		return both[0], both[1]
	}
	ours, theirs := add("ib_write_lat", "-s 2 -n 3000", "µs", typical)
	all, first := []target{{"guest", ours, theirs, atMost, 1}}, ours.measure
	ours.measure = func() (_ float64, err error) { // which boots the guest for all
		if output, err = run(guest, "-c", "2", script.String()); err != nil {
			return 0, err
		}
		return first()
	}
	for _, program := range []string{"ib_write_bw", "ib_read_bw", "ib_send_bw"} {
		ours, theirs := add(program, "-s 65536 -n 2000 -N", "MiB/s", average)
		all = append(all, target{"guest", ours, theirs, atLeast, 3})
	}
	return all
}

func quote(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }

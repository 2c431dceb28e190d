//go:build linux

package test

// These tests are of what makes a host look like a machine of its own.

import (
	"os"
	"strings"
	"testing"
)

func TestEachHostHasItsOwnIdentity(t *testing.T) {
	const script = `
		for host in node1 node2; do
			verbena on $host -- sh -ec '
				hostname; hostname -f; uname -n; busybox hostname
				cat /etc/hostname /proc/sys/kernel/hostname
				cd /etc; busybox cat hostname' | uniq
			verbena on $host -- cat /etc/machine-id /proc/sys/kernel/random/boot_id >>ids
			verbena on $host -- busybox cat /etc/machine-id /proc/sys/kernel/random/boot_id >>ids
		done
		sort -u ids | wc -l
		cp /etc/hosts copy
		grep -c node2 copy`
	for _, flags := range []string{"", "--netns"} {
		t.Run("flags="+flags, func(t *testing.T) {
			if flags != "" {
				skipWithoutNamespaces(t)
			}
			output, _ := runOnFabric(t, flags, script)
			wantWords(t, output, "node1 node2 4 2")
		})
	}
}

func TestHostNamesResolve(t *testing.T) {
	machine := must(os.Hostname())
	output, _ := runOnFabric(t, "", serverFunctions+`
		getent hosts node2 $PEER
		busybox hostname -i
		getent hosts `+quote(machine)+` >/dev/null
		start_cm_server rping -s -C 1
		rping -c -v -C 1 -a node2-ib1
		wait_for_server`)
	wantAll(t, output, "127.1.2.1 node2 node2-ib0 127.1.2.2 node2-ib1 127.1.1.1", "ping data")
}

func TestWithNamespacesANameIsThatOfAnIPoIBAddress(t *testing.T) {
	skipWithoutNamespaces(t)
	output, _ := runOnFabric(t, "--netns", `
		ping -c 1 node2
		verbena hca disable node2/hca0
		getent hosts node2
		verbena hca enable node2/hca0`)
	wantAll(t, output, "node2 (10.56.0.2)", "1 received", "10.56.0.2 node2 node2-ib0")
}

func TestHostsCanKeepTheMachinesName(t *testing.T) {
	want := must(os.Hostname()) + " " + strings.TrimSpace(readFile("/proc/sys/kernel/random/boot_id"))
	for _, flags := range []string{"", "--netns"} {
		if flags != "" {
			skipWithoutNamespaces(t)
		}
		output, _ := runOnFabric(t, "--keep-hostname "+flags, `
			getent hosts node2 >/dev/null
			verbena on node2 -- sh -c 'hostname; cat /proc/sys/kernel/random/boot_id'`)
		wantWords(t, output, want)
	}
}

//go:build linux

package test

import (
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

const withoutLibrary = "env -u LD_PRELOAD "

// skipUnlessManyFilesAllowed skips a test that opens thousands of files where the hard limit forbids that.
func skipUnlessManyFilesAllowed(t *testing.T) {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil || limit.Max < 4096 {
		t.Skip("the hard limit on open files is below 4096")
	}
}

func numberFrom(t *testing.T, script string) int {
	t.Helper()
	output, _ := runOnFabric(t, "", script)
	number, err := strconv.Atoi(strings.TrimSpace(output))
	if err != nil {
		t.Fatal(output)
	}
	return number
}

func TestDescriptors(t *testing.T) {
	skipUnlessManyFilesAllowed(t)
	for _, script := range []string{
		"ulimit -n 300; scenario contexts_fill_the_table",
		"ulimit -n 1024; " + withoutLibrary + "scenario contexts_fill_the_table",
		"ulimit -n 300; scenario channels_fill_the_table",
		"ulimit -n 1500; scenario cm_channels_fill_the_table",
		"ulimit -n 100; scenario peers_take_no_descriptors",
		"ulimit -Sn 1024; scenario peers_take_no_descriptors",
		"ulimit -n 4096; scenario devices_open_beside_thousands_of_files",
		withoutLibrary + "scenario devices_open_beside_thousands_of_files",
		"scenario closing_the_last_device_leaves_no_descriptor",
		"scenario closing_unknown_descriptors_loses_nothing",
		"scenario opening_devices_replaces_no_descriptor",
		withoutLibrary + "scenario opening_devices_replaces_no_descriptor",
		"scenario a_stream_works_wherever_it_goes",
		"scenario asynchronous_descriptors_raise_sigio",
		"scenario netlink_replies_come_from_the_kernel",
		withoutLibrary + "scenario netlink_replies_come_from_the_kernel",
	} {
		t.Run(script, func(t *testing.T) { runOnFabric(t, "", script) })
	}
}

// The fabric's own limit is the program's, and it needs few more descriptors than the program.
func TestAFabricUnderALowLimit(t *testing.T) {
	for _, name := range []string{"contexts", "channels", "cm_channels"} {
		script := "ulimit -n 1024; verbena run -- sh -c 'ulimit -n 980; scenario " + name + "_fill_the_table'"
		if output, status := runScript(t, script); status != 0 {
			t.Errorf("%s: %s", name, output)
		}
	}
}

// Under a low hard limit the library holds no descriptor of a peer's memory.
func TestTheDirectPathWithoutDescriptors(t *testing.T) {
	const counters = "; grep . /sys/class/infiniband/*/ports/1/counters/*"
	byID, carried := runOnFabric(t, "", "ulimit -n 500; scenario print_a_mixed_workload"+counters)
	if engine, _ := runOnFabric(t, "--no-direct", "scenario print_a_mixed_workload"+counters); byID != engine || carried < 2800 {
		t.Errorf("%d messages went direct, and the two paths differ: %v", carried, byID != engine)
	}
	for _, name := range []string{
		"atomics_of_several_processes_add_up", "nothing_lands_after_exec", "nothing_lands_after_deregistration",
		"a_sender_may_stop_at_any_instruction", "a_sender_may_stop_in_a_batch_an_atomic_or_an_event",
	} {
		t.Run(name, func(t *testing.T) { runOnFabric(t, "", "ulimit -n 500; STRIDE=23 scenario "+name) })
	}
}

func TestAServersSocketsAreNotCaught(t *testing.T) {
	skipUnlessManyFilesAllowed(t)
	if caught := numberFrom(t, "scenario count_the_sockets_that_are_caught"); caught != 0 {
		t.Errorf("calls on %d sockets were caught", caught)
	}
	// This also shows that the scenario can tell.
	script := "ulimit -n 4096; " + withoutLibrary + "scenario count_the_sockets_that_are_caught"
	if caught := numberFrom(t, script); caught == 0 || caught > 600 {
		t.Errorf("without the library, calls on %d sockets were caught", caught)
	}
}

func TestLockingMemoryCostsLittle(t *testing.T) {
	if kib := numberFrom(t, "scenario print_what_is_mapped"); kib == 0 || kib > 4<<10 {
		t.Errorf("two contexts have %d KiB mapped", kib)
	}
}

func TestFindingNoDeviceHasACause(t *testing.T) {
	why := func(script string) string { return "verbena run -- sh -c " + quote("("+script+"); verbena why") }
	const undumpable = "scenario an_undumpable_process_is_refused"
	for _, c := range []struct{ script, want string }{
		{why(undumpable), "finds no device: serve the process: Verbena may not read its memory, since it is not dumpable"},
		{why(withoutLibrary + undumpable), "since it is not dumpable"},
		{why("ulimit -n 20; scenario channels_fill_the_table"), "as many files open as its limit of 20 allows (ulimit -n)"},
		{why("ulimit -n 100; " + withoutLibrary + "ibv_devices"), "without the preloaded library needs a number in"},
		{why("echo >/sys/class/infiniband/hca0/node_guid"), "could not write /sys/class/infiniband/hca0/node_guid"},
		{why("ulimit -f 100000; ibv_devinfo"), "will get SIGXFSZ when it posts a send"},
		{"ulimit -n 200; " + why("scenario contexts_fill_the_table"), "Verbena itself has as many files open as its limit of 200"},
		{"cp /usr/lib/*/libibverbs.so.1 .; " + why("LD_LIBRARY_PATH=$PWD ibv_devices"), "finds no device: load the provider:"},
	} {
		output, _ := runScript(t, c.script)
		wantAll(t, output, c.want)
	}
}

//go:build linux

package test

import (
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// skipUnlessManyFilesAllowed skips a test that opens thousands of files, if the hard limit forbids
// that.
func skipUnlessManyFilesAllowed(t *testing.T) {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil || limit.Max < 4096 {
		t.Skip("the hard limit on open files is below 4096")
	}
}

// numberPrintedBy runs a script on a fabric, and returns the one number that it prints.
func numberPrintedBy(t *testing.T, script string) int {
	t.Helper()
	output, _ := runOnFabric(t, "", script)
	number, err := strconv.Atoi(strings.TrimSpace(output))
	if err != nil {
		t.Fatal(output)
	}
	return number
}

// The scenarios are in testdata/scenario/descriptors.c.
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
		"scenario a_device_descriptor_can_be_copied_and_inherited",
		"scenario asynchronous_descriptors_raise_sigio",
		"scenario netlink_replies_come_from_the_kernel",
		withoutLibrary + "scenario netlink_replies_come_from_the_kernel",
	} {
		t.Run(script, func(t *testing.T) { runOnFabric(t, "", script) })
	}
}

// The fabric's process has the same hard limit as the program, so it must not need many more
// descriptors than the program does.
func TestAFabricUnderALowLimit(t *testing.T) {
	for _, objects := range []string{"contexts", "channels", "cm_channels"} {
		runScriptOK(t, `
			ulimit -n 1024
			verbena run -- sh -c 'ulimit -n 980; scenario `+objects+`_fill_the_table'`)
	}
}

// Under a low hard limit, the preloaded library holds no descriptor of a peer's memory. It
// addresses the peer by its process id instead.
func TestTheDirectPathWithoutDescriptors(t *testing.T) {
	const lowerLimit = "ulimit -n 500; "
	direct, directMessages := runOnFabric(t, "", lowerLimit+mixedWorkload)
	engine, _ := runOnFabric(t, "--no-direct", mixedWorkload)
	wantSameResults(t, direct, engine, directMessages)

	for _, name := range []string{
		"atomics_of_several_processes_add_up",
		"nothing_lands_after_exec",
		"nothing_lands_after_deregistration",
		"a_sender_may_stop_at_any_instruction",
		"a_sender_may_stop_in_a_batch_an_atomic_or_an_event",
	} {
		t.Run(name, func(t *testing.T) {
			skipIfItCannotBeStepped(t, name)
			runOnFabric(t, "", lowerLimit+"STRIDE=23 scenario "+name)
		})
	}
}

func TestAServersSocketsAreNotIntercepted(t *testing.T) {
	skipUnlessManyFilesAllowed(t)
	const count = "scenario count_the_sockets_that_are_intercepted"
	if n := numberPrintedBy(t, count); n != 0 {
		t.Errorf("calls on %d sockets were intercepted", n)
	}
	// Without the library, those with reserved numbers are. That shows that the scenario can tell.
	if n := numberPrintedBy(t, "ulimit -n 4096; "+withoutLibrary+count); n == 0 || n > 600 {
		t.Errorf("without the library, calls on %d sockets were intercepted", n)
	}
}

func TestLockingMemoryCostsLittle(t *testing.T) {
	const maxKiB = 4096
	if kib := numberPrintedBy(t, "scenario print_what_is_mapped"); kib == 0 || kib > maxKiB {
		t.Errorf("two contexts have %d KiB mapped", kib)
	}
}

func TestFindingNoDeviceHasACause(t *testing.T) {
	runAndAskWhy := func(script string) string {
		return "verbena run -- sh -c " + quote("("+script+"); verbena why")
	}
	const undumpable = "scenario an_undumpable_process_is_refused"
	for _, c := range []step{
		{
			script: runAndAskWhy(undumpable),
			want: "finds no device: serve the process: " +
				"Verbena may not read its memory, since it is not dumpable",
		},
		{
			script: runAndAskWhy(withoutLibrary + undumpable),
			want:   "since it is not dumpable",
		},
		{
			script: runAndAskWhy("ulimit -n 20; scenario channels_fill_the_table"),
			want:   "as many files open as its limit of 20 allows (ulimit -n)",
		},
		{
			script: runAndAskWhy("ulimit -n 100; " + withoutLibrary + "ibv_devices"),
			want:   "without the preloaded library needs a number in",
		},
		{
			script: runAndAskWhy("echo >/sys/class/infiniband/hca0/node_guid"),
			want:   "could not write /sys/class/infiniband/hca0/node_guid",
		},
		{
			script: runAndAskWhy("ulimit -f 100000; ibv_devinfo"),
			want:   "will get SIGXFSZ when it posts a send",
		},
		{
			script: "ulimit -n 200; " + runAndAskWhy("scenario contexts_fill_the_table"),
			want:   "Verbena itself has as many files open as its limit of 200",
		},
		{
			script: "cp /usr/lib/*/libibverbs.so.1 .; " + runAndAskWhy("LD_LIBRARY_PATH=$PWD ibv_devices"),
			want:   "finds no device: load the provider:",
		},
	} {
		output, _ := runScript(t, c.script)
		wantAll(t, output, c.want)
	}
}

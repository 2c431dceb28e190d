//go:build linux

package test

// A scenario is a C function in testdata/scenario, which the command `scenario NAME` runs.

import (
	"cmp"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/cpu"
)

// pollingScenarios are those of polling.c. Several pass only if the library has wrapped the provider.
var pollingScenarios = []string{
	"sends_of_every_small_size_fill_only_their_bytes",
	"deregistration_does_not_lose_or_delay_a_message",
	"a_forked_child_gets_none_of_its_parents_messages",
	"destroying_a_qp_writes_to_none_of_its_buffers",
	"a_resized_cq_keeps_its_messages",
	"protected_buffers_still_carry_messages",
	"small_sends_with_unmapped_buffers_give_errors",
	"faults_of_the_program_are_still_its_own",
	"a_destroyed_or_reset_qp_takes_its_completions",
	"an_extended_cq_may_be_polled_to_its_end",
	"a_list_of_inline_data_is_sent_whole",
	"a_completion_just_before_arming_raises_the_event",
	"pollers_give_a_shared_core_away",
}

// skipIfItCannotBeStepped skips a scenario that single-steps a sender, on a CPU where that would never end.
// Before Armv8.1 a compare-and-swap is a loop around an exclusive store, which every step makes fail.
func skipIfItCannotBeStepped(t *testing.T, scenario string) {
	t.Helper()
	stepsASender := strings.HasPrefix(scenario, "a_sender_")
	if stepsASender && runtime.GOARCH == "arm64" && !cpu.ARM64.HasATOMICS {
		t.Skip("single-stepping a sender needs the atomic instructions of Armv8.1")
	}
}

// After each scenario, the fabric must hold what it held before, and still carry traffic.
func TestScenarios(t *testing.T) {
	// A scenario that single-steps a sender stops it at every STRIDE-th instruction.
	stride := cmp.Or(os.Getenv("VERBENA_TEST_STRIDE"), "11")
	for _, name := range slices.Concat(pollingScenarios, []string{
		// objects.c
		"parents_in_use_are_busy",
		"destroy_reports_the_events_delivered",
		"wrong_lids_exceed_the_retries",
		"adapters_cannot_be_mixed",
		"limits_are_enforced",
		"doorbells_refuse_the_wrong_state",
		"late_receives_are_flushed",
		"queues_resize_with_their_entries",
		"extended_posts_are_read_as_meant",
		// workload.c
		"threads_share_queues",
		// signals.c
		"event_reads_yield_restart_and_cancel",
		"verbs_survive_an_interval_timer",
		"opening_a_fifo_is_still_interrupted",
		// abuse.c
		"unmapped_memory_gives_errors",
		"an_atomic_survives_the_loss_of_its_result_buffer",
		"read_only_memory_cannot_be_written",
		"bad_pointers_give_efault",
		"duplicates_keep_a_device_open",
		"corrupt_queues_give_errors",
		"nothing_lands_after_exec",
		// stops.c
		"nothing_lands_after_deregistration",
		"a_sender_may_stop_at_any_instruction",
		"a_sender_may_die_at_any_instruction",
		"a_sender_may_stop_in_a_batch_an_atomic_or_an_event",
		"atomics_of_several_processes_add_up",
		// datagram_stops.c
		"a_sender_of_datagrams_may_stop_at_any_instruction",
		"a_sender_of_datagrams_may_die_at_any_instruction",
		// umad.c
		"umad_refuses_as_linux_does",
		"umad_carries_long_messages",
		"umad_survives_an_interval_timer",
		"issm_admits_one_at_a_time",
		// faults.c
		"unplugging_gives_fatal_and_then_eio",
		"cutting_the_only_link_fails_and_then_flushes",
		"objects_get_fatal_events",
		"a_channel_that_a_sender_holds_ends_with_its_adapter",
	}) {
		onBothPaths(t, name, func(t *testing.T, flags string) {
			skipIfItCannotBeStepped(t, name)
			if regexp.MustCompile(`^(umad|issm|wrong_lids)_`).MatchString(name) {
				skipOnRoCE(t, "has no LIDs and no QP0")
			}
			output, _ := runOnFabric(t, flags, footprintFunction+`
				footprint >before
				STRIDE=`+stride+` scenario `+name+`
				until footprint >after; cmp -s before after; do sleep 0.01; done
			`+serverAndClient("ibv_rc_pingpong -c -n 10", client, server))
			wantAll(t, output, "10 iters in")
		})
	}
}

// runPollingScenarios runs them all with a command that stands for `scenario`.
func runPollingScenarios(t *testing.T, command string) {
	t.Helper()
	script := "for name in " + strings.Join(pollingScenarios, " ") + "; do echo $name; " + command + " $name; done"
	_, directMessages := runOnFabric(t, "", script)
	wantDirectPathUsed(t, "", directMessages)
}

func TestTheProviderIsWrappedAfterDlopen(t *testing.T) {
	runPollingScenarios(t, "launcher "+binDir+"/scenario.so")
}

func TestTheProviderOfANewerRDMACoreIsWrapped(t *testing.T) {
	runPollingScenarios(t, "LD_LIBRARY_PATH="+newerRDMACore(t)+"/lib scenario")
}

// mixedWorkload is a script that sends some 3,400 seeded messages of all kinds. It prints their
// completions, hashes of the memory, and the port counters.
const mixedWorkload = "scenario print_a_mixed_workload; " + printCounters

// wantSameResults checks that mixedWorkload has printed the same on both paths, and that most of
// its messages took the direct path where they could.
func wantSameResults(t *testing.T, direct, engine string, directMessages uint64) {
	t.Helper()
	if directMessages < 2800 {
		t.Errorf("only %d of some 3,400 messages took the direct path", directMessages)
	}
	wantAll(t, direct, "hca1/ports/1/counters/port_rcv_data:")
	directLines := strings.Split(direct, "\n")
	engineLines := strings.Split(engine, "\n")
	for i := range min(len(directLines), len(engineLines)) {
		if directLines[i] != engineLines[i] {
			t.Errorf("line %d\ndirect: %s\nengine: %s", i+1, directLines[i], engineLines[i])
			return
		}
	}
	if len(directLines) != len(engineLines) {
		t.Errorf("%d lines on the direct path, and %d on the engine's", len(directLines), len(engineLines))
	}
}

func TestBothPathsGiveTheSameCompletionsAndCounters(t *testing.T) {
	direct, directMessages := runOnFabric(t, "", mixedWorkload)
	engine, _ := runOnFabric(t, "--no-direct", mixedWorkload)
	wantSameResults(t, direct, engine, directMessages)
}

func TestDatagramsOfSeveralSendersGoDirect(t *testing.T) {
	const sent = 4 * 200 * 31 // as in datagrams.c
	onBothPaths(t, "order", func(t *testing.T, flags string) {
		_, directMessages := runOnFabric(t, flags, "scenario datagrams_of_several_senders_keep_their_order")
		if flags == "" && datagramsGoDirect() && directMessages < sent*3/4 {
			t.Errorf("only %d of %d datagrams took the direct path", directMessages, sent)
		}
	})
}

func TestKillsLeaveNothing(t *testing.T) {
	onBothPaths(t, "perftest", func(t *testing.T, flags string) {
		output, _ := runOnFabric(t, flags, footprintFunction+setFreePort()+`
			footprint >before
			for seconds in 0 0.003 0.006 0.009 0.015 0.024 0.039 0.063 0.102 0.165 0.267; do
				verbena on node2 -- ib_send_bw -d hca1 -b -q 4 -D 60 -p $port >/dev/null 2>&1 &
				server=$!
				listening $port
				ib_send_bw -d hca0 -b -q 4 -D 60 -p $port localhost >/dev/null 2>&1 &
				client=$!
				sleep $seconds
				kill -9 $server $client 2>/dev/null || :
				wait
			done
			footprint | cmp before -
		`+serverAndClient("ibv_rc_pingpong -c", client, server))
		wantAll(t, output, "1000 iters in")
	})
}

func TestCommandsRunOnceUnderSignals(t *testing.T) {
	output, _ := runOnFabric(t, "--strict", "scenario commands_run_once_under_signals")
	wantWords(t, output, "0 of 2000 failed")
}

func TestProgramsRunWithoutTheLibrary(t *testing.T) {
	script := serverAndClient("env -i /usr/bin/ibv_rc_pingpong -c", client, server)
	output, directMessages := runOnFabric(t, "", script)
	wantAll(t, output, "1000 iters in")
	if directMessages != 0 {
		t.Errorf("%d messages took the direct path", directMessages)
	}
}

// Only the library delivers payloads, so a receiver without it must get its bytes in their buffer.
func TestSmallSendsReachAReceiverWithoutTheLibrary(t *testing.T) {
	for _, kind := range []string{"rc", "ud"} {
		program := "/usr/bin/ibv_" + kind + "_pingpong -c -s 100 -p $port"
		program += gidOption(program)
		output, directMessages := runOnFabric(t, "", setFreePort()+`
			verbena on node2 -- env -i `+program+` -d hca1 &
			listening $port
			`+program+` -d hca0 localhost
			wait $!`)
		if strings.Count(output, "1000 iters in") != 2 {
			t.Errorf("not both ends have finished:\n%s", output)
		}
		wantNone(t, output, "invalid data")
		if kind != "ud" || datagramsGoDirect() {
			wantDirectPathUsed(t, "", directMessages)
		}
	}
}

func TestAddressSanitizer(t *testing.T) {
	const script = "ASAN_OPTIONS=detect_leaks=0 scenario-asan queues_resize_with_their_entries"
	_, directMessages := runOnFabric(t, "", script)
	wantDirectPathUsed(t, "", directMessages)
}

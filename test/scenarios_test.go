//go:build linux

package test

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"testing"
)

// footprintFunction prints the fabric's descriptors and queue mappings. `doctor` first
// has it catch up with processes that have ended. The first device that is opened
// makes a pipe that stays.
const footprintFunction = `ibv_devinfo >/dev/null
footprint() {
	verbena doctor >/dev/null
	ls -l /proc/$PPID/fd | grep -c 'memfd:verbena-uverbs\|pipe:\|/mem$\|/pagemap$'
	grep -c verbena-uverbs /proc/$PPID/maps || :
}
`

// The scenarios are in testdata/scenario. After each, the fabric must hold what
// it held before, and still carry traffic.
func TestScenarios(t *testing.T) {
	for _, name := range strings.Fields(`
		parents_in_use_are_busy destroy_reports_the_events_delivered wrong_lids_exceed_the_retries
		adapters_cannot_be_mixed limits_are_enforced doorbells_refuse_the_wrong_state late_receives_are_flushed
		queues_resize_with_their_entries extended_posts_are_read_as_meant threads_share_queues
		event_reads_yield_restart_and_cancel verbs_survive_an_interval_timer opening_a_fifo_is_still_interrupted
		unmapped_memory_gives_errors read_only_memory_cannot_be_written bad_pointers_give_efault
		duplicates_keep_a_device_open scribbling_gives_errors nothing_lands_after_exec nothing_lands_after_deregistration
		a_sender_may_stop_at_any_instruction a_sender_may_die_at_any_instruction
		umad_refuses_as_linux_does umad_carries_long_messages umad_survives_an_interval_timer issm_admits_one_at_a_time
		unplugging_gives_fatal_and_then_eio cutting_the_only_link_fails_and_then_flushes objects_get_fatal_events
		a_sender_may_stop_in_a_batch_an_atomic_or_an_event atomics_of_several_processes_add_up a_channel_that_a_sender_holds_ends_with_its_adapter`) {
		onBothPaths(t, name, func(t *testing.T, flags string) {
			output, _ := runOnFabric(t, flags, footprintFunction+`footprint >before
STRIDE=`+cmp.Or(os.Getenv("VERBENA_TEST_STRIDE"), "11")+` scenario `+name+`
until footprint >after; cmp -s before after; do sleep 0.01; done
`+serverAndClient("ibv_rc_pingpong -c -n 10", client, server))
			wantAll(t, output, "10 iters in")
		})
	}
}

func TestBothPathsGiveTheSameCompletionsAndCounters(t *testing.T) {
	const script = "scenario print_a_mixed_workload; grep . /sys/class/infiniband/*/ports/1/counters/*"
	direct, carried := runOnFabric(t, "", script)
	engine, _ := runOnFabric(t, "--no-direct", script)
	if carried < 2800 {
		t.Errorf("only %d of some 3,400 messages went direct", carried)
	}
	wantAll(t, direct, "hca1/ports/1/counters/port_rcv_data:")
	directLines, engineLines := strings.Split(direct, "\n"), strings.Split(engine, "\n")
	for i := range min(len(directLines), len(engineLines)) {
		if directLines[i] != engineLines[i] {
			t.Fatalf("line %d\ndirect: %s\nengine: %s", i+1, directLines[i], engineLines[i])
		}
	}
}

func TestKillsLeaveNothing(t *testing.T) {
	onBothPaths(t, "perftest", func(t *testing.T, flags string) {
		output, _ := runOnFabric(t, flags, footprintFunction+fmt.Sprintf(`footprint >before
for delay in 0 1 2 3 5 8 13 21 34 55 89; do
	verbena on node2 -- ib_send_bw -d hca1 -b -q 4 -D 60 -p %d >/dev/null 2>&1 & server=$!
	listening %[1]d
	ib_send_bw -d hca0 -b -q 4 -D 60 -p %[1]d localhost >/dev/null 2>&1 &
	sleep $(printf 0.%%03d $((delay * 3)))
	kill -9 $server $! 2>/dev/null || :
	wait
done
footprint | cmp before -
`, freePort())+serverAndClient("ibv_rc_pingpong -c", client, server))
		wantAll(t, output, "1000 iters in")
	})
}

func TestProgramsRunWithoutTheLibrary(t *testing.T) {
	output, direct := runOnFabric(t, "", serverAndClient("env -i /usr/bin/ibv_rc_pingpong -c", client, server))
	if wantAll(t, output, "1000 iters in"); direct != 0 {
		t.Errorf("%d messages went direct", direct)
	}
}

func TestAddressSanitizer(t *testing.T) {
	if _, direct := runOnFabric(t, "", "ASAN_OPTIONS=detect_leaks=0 scenario-asan queues_resize_with_their_entries"); direct == 0 {
		t.Error("no message went direct")
	}
}

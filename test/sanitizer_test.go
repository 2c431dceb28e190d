//go:build linux

package test

// These tests run the wrong programs of races.c, overflows.c and stale.c under --sanitize.

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// withASan and withValgrind, before a scenario's name, run it under those tools.
const (
	withASan     = "env ASAN_OPTIONS=detect_leaks=0 scenario-asan "
	withValgrind = "valgrind -q --error-exitcode=9 scenario "
)

// seedCount is how many seeds each sanitized scenario runs with.
func seedCount() int {
	if longTestsWanted() {
		return 20
	}
	return 2
}

// wrongProgram is a scenario, the only check that must report it, and a part of that report.
type wrongProgram struct{ scenario, check, says string }

func wrongPrograms() []wrongProgram {
	return []wrongProgram{
		{"reuse_the_buffer_of_a_send", "buffer-changed", "the 4096 bytes of send 0x0"},
		{"reuse_the_buffer_of_a_write", "buffer-changed", "RDMA write with immediate"},
		{"reuse_the_buffer_of_a_datagram", "buffer-changed", "post_datagram"},
		{"reuse_the_buffer_of_an_extended_post", "buffer-changed", "ibv_wr_complete"},
		{"reuse_a_buffer_after_another_requests_completion", "buffer-changed", "RDMA write 0x1"},
		{"reuse_a_buffer_while_the_peer_is_not_ready", "buffer-changed", "the 64 bytes of send 0x0"},
		{"reuse_a_buffer_late_and_often", "buffer-changed", "(3 times)"},
		{"forward_a_read_without_a_fence", "missing-fence", "the earlier request was posted at:"},
		{"forward_an_atomic_without_a_fence", "missing-fence", "IBV_SEND_FENCE"},
		{"deregister_a_source", "destroyed-in-flight", "destroyed at: #0 ibv_dereg_mr"},
		{"deregister_a_target", "destroyed-in-flight", "failed with REM_ACCESS_ERR"},
		{"deregister_the_buffer_of_a_shared_receive", "destroyed-in-flight", "ibv_post_srq_recv"},
		{"destroy_an_address_handle", "destroyed-in-flight", "its address handle was destroyed"},
		{"destroy_the_peer", "destroyed-in-flight", "failed with RETRY_EXC_ERR, since its peer"},
		{"post_in_a_child", "forked-child", "post_a_receive"},
		{"poll_in_a_child", "forked-child", "poll_once"},
		{"destroy_in_a_child", "forked-child", "destroy_the_qp"},
		{"never_signal", "send-queue-overflow", "none of the requests in it is signalled"},
		{"never_poll", "send-queue-overflow", "have not been polled"},
		{"overflow_an_extended_qp", "send-queue-overflow", "max_send_wr of 4"},
		{"overrun_a_cq_with_receives", "cq-overrun", "with 4 that have not been polled"},
		{"exceed_the_responders_resources", "too-many-reads", "max_dest_rd_atomic of only 3"},
		{"send_after_munmap", "stale-region", "unmapped by munmap"},
		{"receive_after_mmap", "stale-region", "map_again"},
		{"be_read_after_madvise", "stale-region", "at node1/hca1, uses 8 bytes"},
		{"be_incremented_after_munmap", "stale-region", "taken away at:"},
		{"send_after_mremap", "stale-region", "moved by mremap"},
		{"send_after_free", "stale-region", "taken away at:"},
		{"send_after_the_heap_has_shrunk_and_grown", "stale-region", "taken away at:"},
		{"send_after_sbrk", "stale-region", "by brk"},
		{"send_after_mapping_other_pages_of_the_file", "stale-region", "replaced by mmap"},
		{"send_after_shmdt", "stale-region", "by shmdt"},
		{"send_after_a_hole_is_punched", "stale-region", "uses 32768 bytes"},
		{"send_after_ftruncate", "stale-region", "by ftruncate"},
		{"receive_into_freed_memory", "invalid-buffer", "offset 0 has been freed"},
		{"send_past_a_block", "invalid-buffer", "offset 13 lies outside its block"},
	}
}

// sanitized returns a script that runs a command under the sanitizer, and says if that has succeeded.
func sanitized(flags, command string) string {
	return "verbena run --sanitize " + flags + " -- sh -c " + quote(command+" && echo the command has succeeded")
}

func TestWrongProgramsAreReported(t *testing.T) {
	reportedCheck := regexp.MustCompile(`(?m)^verbena: sanitizer: ([\w-]+):`)
	for _, p := range wrongPrograms() {
		command := "scenario "
		if p.check == "invalid-buffer" {
			command = withASan
		}
		t.Run(p.scenario, func(t *testing.T) {
			for seed := range seedCount() {
				script := sanitized(fmt.Sprint("--seed ", seed), command+p.scenario)
				output := wantFailure(t, script, 1, "has succeeded", "sanitizer: "+p.check, p.says,
					"On hardware:", "To fix it:", "--sanitize found: verbena: "+p.check+" in ")
				if !regexp.MustCompile(p.scenario + ` \S+\.c:\d+`).MatchString(output) {
					t.Errorf("no frame has a line of the scenario:\n%s", output)
				}
				for _, match := range reportedCheck.FindAllStringSubmatch(output, -1) {
					if match[1] != p.check {
						t.Errorf("there is another report:\n%s", output)
					}
				}
			}
		})
	}
}

// These scenarios are correct, or else check that their bug comes out, of which there is no proof.
func TestWhatIsNotProvenIsNotReported(t *testing.T) {
	for _, command := range []string{
		"scenario reuse_buffers_when_that_is_allowed",
		"scenario forward_a_read_with_a_fence",
		"scenario abandon_requests_in_good_order",
		"scenario open_again_in_a_child",
		"scenario signal_one_request_in_a_queueful",
		"scenario fill_the_responders_resources",
		"scenario change_mappings_harmlessly",
		"scenario fail_to_take_pages_away",
		"scenario map_the_same_pages_again",
		"scenario a_completion_just_before_arming_raises_the_event",
		"scenario threads_share_a_full_queue",
		withASan + "send_a_whole_block",
		"scenario use_results_early",
		"scenario overwrite_what_a_read_is_to_fetch",
		"scenario count_on_the_order_of_two_qps",
		"scenario poll_the_last_byte_of_a_write",
		"scenario read_undefined_fields",
	} {
		for seed := range seedCount() {
			output := runScriptOK(t, sanitized(fmt.Sprint("--seed ", seed), command))
			wantWords(t, output, "the command has succeeded")
		}
	}
}

func TestAFailureWithoutAReportGetsHints(t *testing.T) {
	script := sanitized("", "scenario use_results_early; false")
	output := wantFailure(t, script, 1, "fails only under --sanitize", "result of a read or an atomic", "(2 times)")
	wantNone(t, output, "another QP", "failed completion")
}

func TestValgrindKnowsWhatHasBeenReceived(t *testing.T) {
	const command = withValgrind + "branch_on_received_bytes"
	runScriptOK(t, sanitized("", command))
	wantFailure(t, sanitized("", "UNSENT=1 "+command), 9, "uninitialised value", "branch_on_received_bytes")
}

func TestWhyHasTheReports(t *testing.T) {
	script := sanitized("", "scenario reuse_a_buffer_late_and_often && verbena why --json >json && verbena why >text")
	output := runScriptOK(t, "must_fail "+script+" >/dev/null 2>&1; cat json text")
	var why struct {
		Reports []struct {
			Kind, What, Hardware, Fix string
			Count                     int
			Stacks                    []struct {
				Role   string
				Frames []struct {
					Function, File string
					Line           int
				}
			}
		}
	}
	if err := json.NewDecoder(strings.NewReader(output)).Decode(&why); err != nil || len(why.Reports) != 1 {
		t.Fatalf("%v:\n%s", err, output)
	}
	r := why.Reports[0]
	frames := r.Stacks[0].Frames
	last := frames[len(frames)-1]
	if r.Kind != "buffer-changed" || r.Count != 3 || slices.Contains([]string{r.What, r.Hardware, r.Fix}, "") ||
		last.Function != "main" || !strings.HasSuffix(last.File, "rig.c") || last.Line == 0 {
		t.Errorf("the report is %+v", r)
	}
	wantAll(t, output, "sanitizer: buffer-changed", "(3 times) the request was posted at:")
}

func TestSuppressionsSilenceOnlyWhatTheyName(t *testing.T) {
	const rules = `printf '# It is meant.\nbuffer-changed:reuse_the_buffer_of_a_s*\nstale-region:*\n' >rules; `
	output := runScriptOK(t, rules+sanitized("--suppressions rules", "scenario reuse_the_buffer_of_a_send"))
	wantWords(t, output, "the command has succeeded")
	wantFailure(t, rules+sanitized("--suppressions rules", "scenario reuse_the_buffer_of_a_write"), 1, "buffer-changed")
	wantFailure(t, "echo races:main >rules; "+sanitized("--suppressions rules", "true"), 125, "rules:1", "not a check")
	wantFailure(t, "verbena run --suppressions rules true", 125, "needs --sanitize")
}

func TestTheSanitizerAndStrictCombine(t *testing.T) {
	script := sanitized("--strict", "scenario reuse_the_buffer_of_a_send")
	wantFailure(t, script, 1, "--strict found:", "leaked PD", "--sanitize found:")
	wantFailure(t, "verbena run --sanitize -- sh -c 'scenario send_after_munmap; exit 7'", 7, "stale-region")
}

func TestWithoutTheLibraryTheSanitizerSaysWhatItCannotCheck(t *testing.T) {
	script := sanitized("", withoutLibrary+"scenario send_after_munmap")
	output := wantFailure(t, script, 1, "runs without the preloaded library", "stale-region", "has succeeded")
	wantNone(t, output, "#0")
	output, _ = runOnFabric(t, "--sanitize", serverAndClient(withoutLibrary+"ibv_rc_pingpong -c -n 50", client, server))
	wantAll(t, output, "50 iters in")
}

func TestALastingFabricIsSanitized(t *testing.T) {
	output := runWithLastingFabrics(t, timeout, `
		verbena up --sanitize
		verbena on node1 -- scenario send_after_sbrk 2>first
		verbena on node1 -- true 2>second
		grep -c stale-region first
		wc -c <second
		verbena why | grep -c 'sanitizer: stale-region'`)
	wantWords(t, output, "1 0 1")
}

func TestLockedMemoryIsLimited(t *testing.T) {
	for _, flags := range []string{"--memlock 3M", "--memlock 3072k --sanitize"} {
		output, _ := runOnFabric(t, flags, "scenario register_up_to_a_limit; ulimit -l; verbena why")
		wantAll(t, output, "3072 ", "other regions have 3072 KiB, and the limit (ulimit -l) is 3072 KiB (ENOMEM)")
	}
	wantFailure(t, "verbena run --memlock 0 ibv_rc_pingpong", 1, "(ulimit -l) is 0 (EPERM)")
	wantFailure(t, "verbena run --memlock lots true", 125, "--memlock is a size")
}

// A signal must not fail the calls that only a sanitized fabric catches.
func TestTakingPagesSurvivesAnIntervalTimer(t *testing.T) {
	runOnFabric(t, "--sanitize", "scenario take_pages_under_an_interval_timer")
}

// One program of each family. VERBENA_TEST_SANITIZE runs them all.
func TestStockProgramsAreNotReported(t *testing.T) {
	job := debianOpenMPI.compile(t, "job", 1<<16)
	script := serverFunctions + setFreePort() + scriptOf(librdmacmExamples)
	for _, program := range []string{
		"ibv_srq_pingpong -c -e -n 100", "ibv_ud_pingpong -c -n 100", "ib_write_lat -F -n 100",
		"ib_send_bw -F -b -q 4 -n 200", "ib_read_bw -F -n 200", "ib_atomic_bw -F -n 200",
	} {
		script += serverAndClient(program, client, server)
	}
	output, _ := runOnFabric(t, "--sanitize --hosts 4", script+"mpirun -H node1,node2,node3,node4 "+job)
	wantSteps(t, librdmacmExamples, output)
	wantAll(t, output, "rank 3 of 4 is right")
}

//go:build linux

package test

import "testing"

// checkNothingToExplain fails unless all waits come to an end, and the fabric has no cause.
const checkNothingToExplain = `
	await '[ -z "$(verbena why 2>/dev/null | grep "waiting now")" ]'
	[ -z "$(verbena why 2>/dev/null)" ]
`

func TestAHealthyFabricIsQuiet(t *testing.T) {
	script := serverAndClient("ibv_rc_pingpong -n 100", client, server) + serverFunctions + `
		start_cm_server rping -s -C 3
		rping -c -C 3 -a $PEER
		wait_for_server
		ibnetdiscover >/dev/null
		saquery >/dev/null
		perfquery >/dev/null
	` + checkNothingToExplain + "verbena why"
	underBothManagers(t, "", script, func(t *testing.T, output string) {
		wantAll(t, output, "nothing has failed, and nothing is waiting")
	})
	runOnFabric(t, "--netns", `
		ping -c 1 10.56.0.2
		ping -c 1 fd56:4200::2
	`+checkNothingToExplain)
}

func TestWhyShowsWhatIsWaiting(t *testing.T) {
	output, _ := runOnFabric(t, "", serverFunctions+`
		verbena why --follow >followed &
		follower=$!

		# Stop every thread of a server, so that it cannot answer its client.
		start_cm_server rping -s -C 1
		listener=$(verbena objects node2 | awk '/^pid/ { print $2; exit }')
		kill -STOP $listener
		await "! cat /proc/$listener/task/*/stat | grep -v ') T '"

		rping -c -C 1 -a $PEER &
		client=$!
		await grep "'has waited .* accept or reject its REQ'" followed
		verbena why
		verbena why --json

		kill -CONT $listener
		wait $client
		wait_for_server
		await grep "'no longer waits'" followed
		kill $follower`)
	wantAll(t, output,
		"waiting now: the connection of node1/hca0/1 with LID",
		"got an MRA",
		"the event CONNECT_REQUEST of pid",
		"to call rdma_get_cm_event",
		`"waiting": [ { "who": "the`,
		`"seconds":`,
	)
	wantNone(t, output, "nothing has failed")
}

func TestASecondManagerWaitsForTheFirst(t *testing.T) {
	runOnFabric(t, "", `
		exec 3</dev/infiniband/issm0
		cat /dev/infiniband/issm0 3<&- 2>/dev/null &
		second=$!
		await 'verbena why | grep "pid $second has waited .* to close its issm device"'
		exec 3<&-
		must_fail wait $second # the device opens, but cannot be read
		await '! verbena why | grep "pid $second has waited"'`)
}

func TestRunSaysWhatWasWaiting(t *testing.T) {
	output, _ := runScript(t, "verbena run --sm none -- false")
	wantAll(t, output, "these were waiting:", "for a subnet manager to activate it")
}

func TestACaptureDoesNotStopTheFabric(t *testing.T) {
	// $traffic sends 100 messages, and then creates the file "ended". It prints to standard error,
	// since the capture may go to standard output.
	traffic := prelude + "exec >&2" +
		serverAndClient("ibv_rc_pingpong -n 50", client, server) + "touch ended"
	setUp := "traffic=" + quote(traffic) + `
		count_messages() {
			tshark -n -r file -Y 'infiniband.bth.opcode == 0' 2>/dev/null |
				wc -l | sed 's/.*/& messages/'
		}`
	for name, c := range map[string]step{
		"a FIFO that is opened only at the end": {
			script: `
				mkfifo pipe
				(await test -e ended; cat pipe >file) &
				verbena run --capture pipe -- sh -ec "$traffic"
				wait
				count_messages`,
			want: "100 messages",
		},
		"a pipe that is read only at the end": {
			script: `
				verbena run --capture - -- sh -ec "$traffic" | { await test -e ended; cat >file; }
				count_messages`,
			want: "100 messages",
		},
		"a reader that leaves": {
			script: `
				verbena run --capture - -- sh -ec "$traffic" | head -c 1 >/dev/null`,
			want: "its reader has closed standard output",
		},
		"an end that is interrupted": {
			script: `
				mkfifo pipe
				verbena run --capture pipe -- sh -ec "$traffic" &
				await test -e ended
				await '! kill $!'
				wait $! || :`,
			want: "the capture is incomplete: interrupted",
		},
	} {
		t.Run(name, func(t *testing.T) {
			wantAll(t, runScriptOK(t, setUp+c.script), "50 iters in", c.want)
		})
	}
}

func TestAStalledCaptureCommandShowsAndCanBeEnded(t *testing.T) {
	output, _ := runOnFabric(t, "", `
		mkfifo pipe
		verbena capture pipe 2>log &
		capture=$!
		await grep capturing log
		`+serverAndClient("ibv_rc_pingpong -n 50", client, server)+`
		await 'verbena why | grep "a capture has waited"'
		await '! kill $capture'
		cat log
		await '! verbena why | grep "a capture has waited"'`)
	wantAll(t, output, "50 iters in", "the capture is incomplete")
}

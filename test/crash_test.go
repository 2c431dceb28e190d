//go:build linux

package test

// This file has orderly removal, and the crash of a whole host.

import (
	"testing"
	"time"
)

// rpingFunction defines `connect_rping`, after which $server on node2 and $client on node1 exchange messages.
const rpingFunction = serverFunctions + `
connect_rping() {
	start_cm_server rping -s
	rping -c -v -a $PEER >client.out 2>client.log &
	client=$!
	await test -s client.out
}
`

func TestOrderlyRemovalDisconnectsPeers(t *testing.T) {
	for _, flags := range []string{"", "--netns", "--roce"} {
		t.Run(flags, func(t *testing.T) {
			runOnFabric(t, flags, rpingFunction+`
				connect_rping
				kill -STOP $server # removal does not wait for it
				verbena hca disable --orderly node2
				await grep DISCONNECT client.log
				kill -CONT $server
				await grep removal server.log
				kill -9 $server $client 2>/dev/null || :
				wait
				verbena hca enable node2
				start_cm_server rping -s -C 1
				rping -c -C 1 -a $PEER
				wait_for_server`)
		})
	}
}

func TestOrderlyRemovalRaisesNoAlarm(t *testing.T) {
	output, _ := runOnFabric(t, "--netns", rpingFunction+`
		connect_rping
		await 'saquery --smkey 1 -m | grep "node2 hca0"'
		verbena hca disable --orderly node2
		await grep DISCONNECT client.log
		await '! saquery --smkey 1 -m | grep "node2 hca0"'
		verbena why >why
		kill -9 $server $client 2>/dev/null || :
		grep "was removed in good order" why
		echo alarms: $(grep -c -e "in the group" -e "ib_sa.*was closed" -e "dropped.*QP 0x1:" why)`)
	wantAll(t, output, "alarms: 0")
}

func TestAHostCrashesAndStartsAgain(t *testing.T) {
	const script = rpingFunction + `
		boot_id() { verbena on $1 -- cat /proc/sys/kernel/random/boot_id; }
		port=/sys/class/infiniband/hca1/ports/1
		first=$(boot_id node2) other=$(boot_id node3)
		verbena on node2 -- sh -c 'echo changed >/sys/class/infiniband/hca1/node_desc'

		verbena on node2 -- sh -c "echo 7 >$port/hw_counters/lifespan"
		connect_rping
		verbena on node3 -- sleep 600 &
		bystander=$!
		verbena on node2 -- sh -c '(setsid env -i sleep 600 & echo $! >orphan)'
		ssh node2 "touch $PWD/session; sleep 600; touch $PWD/survived" &
		ssh=$!
		await test -e session

		verbena host down node2
		wait $server || echo server status $?
		wait $ssh || echo ssh status $?
		await '[ ! -e /proc/$(cat orphan) ]'
		kill -0 $bystander
		verbena on node2 -- true || echo on status $?
		ssh node2 true || echo again status $?
		must_fail verbena hca enable node2/hca0
		verbena faults

		verbena host up node2
		[ $(boot_id node2) != $first ]
		[ $(boot_id node3) = $other ]
		echo counted $(verbena on node2 -- cat $port/hw_counters/lifespan $port/counters/link_downed) .
		verbena on node2 -- cat /sys/class/infiniband/hca1/node_desc
		must_fail grep DISCONNECT client.log
		kill -9 $client $bystander 2>/dev/null || :
		wait
		start_cm_server rping -s -C 1
		rping -c -C 1 -a $PEER
		wait_for_server
		[ ! -e survived ]`
	for _, flags := range []string{"", "--netns", "--roce", "--roce --netns"} {
		t.Run(flags, func(t *testing.T) {
			output, _ := runOnFabric(t, "--hosts 3 "+flags, script)
			wantAll(t, output, "server status 137", "ssh status 255", "on status 125", "again status 255",
				"node2: the host is down", "'verbena host up node2'", "verbena host down node2",
				"counted 10 0 .")
			wantNone(t, output, "changed")
		})
	}
}

// A TCP peer hears nothing of the crash, and is reset by the new stack when it next sends.
func TestACrashIsSilentOnTheNetwork(t *testing.T) {
	const server = `
import socket, time
connection, _ = socket.create_server(("", 5000)).accept()
connection.send(b"x")
time.sleep(600)`
	const client = `
import select, socket, subprocess
def run(command): subprocess.run(command, shell=True, check=True)
s = socket.create_connection(("node2", 5000))
s.recv(1)
run("verbena host down node2; ! ping -c 1 -W 0.2 node2")
run("verbena host up node2 && ping -c 1 -w 30 node2")
print("heard", select.select([s], [], [], 0)[0])
s.send(b"x")
try: s.recv(1)
except ConnectionResetError: print("was reset")`
	for _, flags := range []string{"--netns", "--roce --netns"} {
		t.Run(flags, func(t *testing.T) {
			output, _ := runOnFabric(t, flags, `
				verbena on node2 -- ip address add 192.0.2.1/32 dev lo
				verbena on node2 -- `+python(server)+` &
				await 'verbena on node2 -- ss -ltn | grep :5000'
				`+python(client)+`
				verbena on node2 -- ip address`)
			wantAll(t, output, "heard []", "was reset", "10.56.0.2/16")
			wantNone(t, output, "192.0.2.1")
		})
	}
}

func TestWhichHostsCanCrash(t *testing.T) {
	steps := []step{
		{script: "must_fail verbena host down 'node[1-2]'", want: "is on node1, and the fabric would end"},
		{script: "verbena on node2 -- echo still up", want: "still up"},
		{script: "must_fail verbena host down switch1", want: "the hosts are node1, node2"},
		{script: "must_fail verbena host down node2/hca0", want: "is not a host"},
		{script: "verbena on node2 -- verbena host down node2 || echo status $?", want: "status 137"},
		{script: "verbena host down node2"},
		{script: "must_fail verbena on node1,node2 -- echo here", want: "node1: here"},
		{script: "verbena host up node1,node2"},
		{script: "verbena on node2 -- ibstat hca1", want: "State: Active"},
	}
	output, _ := runOnFabric(t, "", scriptOf(steps))
	wantSteps(t, steps, output)
}

// A process of another fabric is on a node1 too.
func TestACrashStaysInItsLastingFabric(t *testing.T) {
	output := runWithLastingFabrics(t, time.Minute, prelude+`
		for name in a b; do
			verbena up --name $name
			verbena on --name $name node1 -- sh -c "touch $name.started; exec sleep 600" &
			eval $name=$!
			await test -e $name.started
		done
		verbena host down --name a node1
		wait $a || echo a ended with $?
		kill $b
		wait $b || echo b ended with $?
		verbena host up --name a node1
		verbena on --name a node1 -- ibstat hca0`)
	wantAll(t, output, "a ended with 137", "b ended with 143", "State: Active")
}

func TestCrashesFromAFile(t *testing.T) {
	file := writeSharedFile(t, "crashes.yaml", twoSpines+`faults:
  - {do: host down, place: node2}
  - {do: hca disable, place: node1/hca1, orderly: true}
  - {do: host up, place: node2, after: 50ms}`)
	output, _ := runOnFabric(t, "-f "+file, `
		await 'verbena on node2 -- ibstat hca1 | grep Active'
		verbena why`)
	wantAll(t, output, "node2 crashed", "node1/hca1 was removed in good order")

	file = writeSharedFile(t, "down.yaml", twoSpines+"faults: [{do: host down, place: node1}]")
	wantFailure(t, "verbena run -f "+file+" -- true", 125, "node1 is down")
}

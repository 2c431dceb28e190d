//go:build linux

package test

import (
	"os"
	"testing"
)

// runScriptAsRoot runs a script that must succeed, without changing to nobody.
func runScriptAsRoot(t *testing.T, script string) string {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("it needs root")
	}
	cmd := scriptCommand(t, "export HOME="+binDir+"/root; mkdir -p $HOME\n"+script)
	cmd.SysProcAttr.Credential = nil
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Errorf("%v:\n%s", err, output)
	}
	return string(output)
}

// statusFunction defines `status COMMAND...`, which runs a command and prints its exit status.
const statusFunction = `status() { "$@" 2>&1 && echo "status 0" || echo "status $?"; }` + "\n"

// runSteps runs steps on a fabric. They can use statusFunction.
func runSteps(t *testing.T, flags string, steps []step) {
	t.Helper()
	output, _ := runOnFabric(t, flags, statusFunction+scriptOf(steps))
	wantSteps(t, steps, output)
}

func TestSSHRunsOnAHost(t *testing.T) {
	runSteps(t, "--hosts 3", []step{
		{script: "ssh node2 " + quote(printHost+"; ssh node3 hostname"), want: "node2 node3"},
		{
			script: `for to in NODE2 nobody@node3 $(id -un)@node2-ib1 ssh://node3:22 $(verbena addr node2/hca1) \
				$(verbena addr -6 node3); do ssh -l $(id -un) $to hostname; done`,
			want: "node2 node3 node2 node3 node2 node3",
		},
		{script: `ssh -xqo BatchMode=yes node2 -T printf "'<%s>'" a 'b c' "'d e'"`, want: "<a><b><c><d e>"},
		{script: `A=kept ssh -o SetEnv=B=set node2 'echo $A $B; [ "$(pwd)" = $HOME ]'`, want: "kept set"},
		{script: "echo in | ssh node2 cat; echo lost | ssh -n node2 wc -c", want: "in 0"},
		{script: "status ssh node2 exit 7; status ssh node2 'kill $$'", want: "status 7 status 255"},
		{script: "ssh -tt node2 tty; status ssh -t node2 tty", want: "not a tty status 1"},
		{
			script: `mkfifo go said; ssh -f node2 "cd $PWD; read x <go; hostname >said"; echo >go; cat said`,
			want:   "node2",
		},
		{script: "echo 'ssh -n node3 hostname; verbena on node1 hostname' | ssh node2", want: "node3 node1"},
		{
			script: `ssh node2 "trap 'echo got it; exit 3' TERM; echo >$PWD/said; sleep 100 & wait" &
				cat said; kill $!; status wait $!`,
			want: "got it status 3",
		},
		{script: "status ssh -L 1:node2:2 node2 true", want: "-L does not work for node2"},
		{script: "status ssh -l root node2 true", want: "as another user, such as root status 255"},
	})
}

func TestSSHEntersAHostsNamespaces(t *testing.T) {
	runSteps(t, "--netns", []step{{
		script: `ssh $(verbena addr node2) "ip -o addr show ib0 | grep -c ' $(verbena addr node2)/'; hostname"`,
		want:   "1 node2",
	}})
}

func TestOtherDestinationsGoToTheRealSSH(t *testing.T) {
	runSteps(t, "", []step{
		{script: `
			mkdir real
			printf '#!/bin/sh\necho "real: $*"\n' >real/ssh
			chmod +x real/ssh
			ours=${PATH%%:*}
			ssh() { PATH=$ours:$ours:$PWD/real command ssh "$@"; }`},
		{script: "ssh -L 1:a:2 elsewhere.invalid ls -l", want: "real: -L 1:a:2 elsewhere.invalid ls -l"},
		{script: "ssh node3; ssh node2-ib2; ssh localhost", want: "real: node3 real: node2-ib2 real: localhost"},
		{script: "ssh -p 2222 node2; ssh -J a node2; ssh -Z", want: "real: -p 2222 node2 real: -J a node2 real: -Z"},
		{
			script: "rm real/ssh; status ssh node3",
			want:   `"node3" is not a host of this fabric, and there is no other ssh on PATH status 255`,
		},
	})
}

func TestToolsThatUseSSH(t *testing.T) {
	const hostname = "/proc/sys/kernel/hostname"
	runSteps(t, "", []step{
		{script: "echo text >a; rsync a node2:$PWD/b; cat b", want: "text"},
		{script: "scp -q b node2:$PWD/c; scp -qO node2:$PWD/c d; cat d", want: "text"},
		{script: "echo get $PWD/d e | sftp -qb - node2 >/dev/null; cat e", want: "text"},
		{script: "pdsh -R ssh -w 'node[1-2]' cat " + hostname + " | sort", want: "node1: node1 node2: node2"},
	})
}

func TestSSHOnATerminal(t *testing.T) {
	term, _ := startOnTerminal(t, "stty rows 31 cols 97; verbena run -- sh -ec "+quote(`
		modes=$(stty -g)
		ssh node2 '[ -t 0 ] || [ -t 1 ] || [ -t 2 ] || echo none; read x; echo "read $x"'
		ssh -t node2 'trap "echo interrupted; exit" INT; stty size; while sleep 0.01; do :; done; :' || :
		echo next
		ssh node2
		[ $modes = $(stty -g) ] && echo restored`))
	term.awaitLine("none")
	term.typeAndAwait("this\n", "read this")
	term.awaitLine("31 97")
	term.typeAndAwait(ctrlC, "interrupted")
	term.awaitLine("next")
	term.typeAndAwait("echo on $(hostname) $(tty); exit\n", "on node2 /dev/pts/")
	term.awaitLine("restored")
}

func TestSSHRunsAsABackgroundJob(t *testing.T) {
	term, _ := startOnTerminal(t, "verbena run -- bash -mc "+quote(`ssh node2 sleep 0.1 & wait $!; echo "status $?"`))
	if line := term.awaitLine("status"); line != "status 0" {
		t.Errorf("it ended with %s", line)
	}
}

func TestSSHAcrossUsers(t *testing.T) {
	output := runScriptAsRoot(t, "verbena run -- sh -ec "+quote(`
		ssh -q nobody@node2 'id -un; echo $USER; hostname'
		su nobody -p -s /bin/sh -c 'ssh node2 "id -un; hostname"'`))
	wantWords(t, output, "nobody nobody node2 nobody node2")
}

func TestASessionOfARealSSHDKeepsTheDirectPath(t *testing.T) {
	if !longTestsWanted() {
		t.Skip("it needs VERBENA_TEST_LONG")
	}
	session := prelude + `
		echo "on $(hostname), $(ssh -n node1 hostname), $OMPI_MCA_opal_common_ucx_devices, $OMPI_MCA_pml"
		for clear in env 'env -i' 'env -u LD_PRELOAD'; do
			$clear grep -q libverbena /proc/self/maps && echo preloaded || echo plain
		done
	` + serverAndClient("ib_write_bw -F -n 100", client, server)
	script := prelude + setFreePort() + `
		ssh-keygen -q -N '' -t ed25519 -f key
		verbena on node2 -- /usr/sbin/sshd -D -e -f /dev/null -h $PWD/key -p $port \
			-o ListenAddress=node2 -o AuthorizedKeysFile=$PWD/key.pub -o StrictModes=no -o PidFile=none \
			-o LogLevel=debug3 -o "SetEnv=HOME=$PWD OMPI_MCA_pml=own" 2>sshd.log &
		await grep -q listening sshd.log
		ssh -F none -p $port -i key -o BatchMode=yes -o IdentityAgent=none -o StrictHostKeyChecking=no \
			-o UserKnownHostsFile=/dev/null node2 "cd $PWD; PATH=\$PATH:` + binDir + `;"` + quote(session) + `
		grep -o 'attaching seccomp filter' sshd.log
		verbena doctor --json | grep 'direct_messages": [1-9]'`
	// sshd needs /run/sshd, which it gets in a mount namespace.
	output := runScriptAsRoot(t, "unshare --mount sh -ec "+
		quote("mount -t tmpfs -o mode=755 none /run; mkdir /run/sshd; verbena run -- sh -c "+quote(script)))
	wantAll(t, output, "on node2, node1, any, own preloaded plain plain", "attaching seccomp filter")
}

func TestKillingSSHEndsTheWholeCommand(t *testing.T) {
	output, _ := runOnFabric(t, "", `
		mkfifo pipe
		echo 'trap "echo started; exec sleep 600" CONT; echo; while :; do sleep 0.02; done' >command
		nohup ssh node2 "sh $PWD/command; :" >pipe &
		# Once ssh relays a signal, it has finished starting the command.
		{ read nothing; kill -CONT $!; read word; kill -9 $!; cat; } <pipe
		echo $word and ended`)
	wantAll(t, output, "started and ended")
}

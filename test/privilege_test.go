//go:build linux

package test

import "testing"

// withoutCapabilities, before a command, takes away those that programs start with under --netns.
const withoutCapabilities = "setpriv --inh-caps -all --ambient-caps -all "

// withFunction defines `with CAPABILITY COMMAND`, which leaves a command only one of them.
const withFunction = `
with() {
	only=-all,+$1
	shift
	setpriv --inh-caps $only --ambient-caps $only "$@"
}
`

// The scenarios are in testdata/scenario/privilege.c.
func TestAnOrdinaryUserHasNoPrivilege(t *testing.T) {
	steps := []step{
		{script: "scenario use_a_controlled_qkey", want: "qkey EPERM"},
		{script: withoutLibrary + "scenario use_a_controlled_qkey", want: "qkey EPERM"},
		{script: "scenario bind_a_low_port", want: "port EACCES"},
		{script: "scenario open_the_controlled_qkeys", want: "mode EPERM"},
		{script: "must_fail rping -s -p 80", want: "rdma_bind_addr: Permission denied"},
		{script: "must_fail rdma system set netns shared", want: "Operation not permitted"},
		{script: "verbena why", want: "a Q_Key with the high bit (0x80010000) needs CAP_NET_RAW"},
		{script: "verbena why", want: "a port below 1024 (80) needs CAP_NET_BIND_SERVICE"},
		{script: "verbena why", want: "needs CAP_NET_ADMIN"},
	}
	output, _ := runOnFabric(t, "", scriptOf(steps))
	wantSteps(t, steps, output)
}

func TestEachPrivilegeNeedsItsOwnCapability(t *testing.T) {
	steps := []step{
		{script: "with net_raw scenario use_a_controlled_qkey", want: "qkey ok"},
		{script: "with net_admin scenario use_a_controlled_qkey", want: "qkey EPERM"},
		{script: "with net_bind_service scenario bind_a_low_port", want: "port ok"},
		{script: "with net_raw scenario bind_a_low_port", want: "port EACCES"},
		// The root of a container is not the host's.
		{script: "unshare -r scenario use_a_controlled_qkey", want: "qkey EPERM"},

		{script: "with net_raw scenario open_the_controlled_qkeys", want: "mode EPERM"},
		{script: "with net_admin scenario open_the_controlled_qkeys", want: "mode ok"},
		{script: withoutCapabilities + "scenario use_a_controlled_qkey", want: "qkey ok"},
		{script: "verbena on node2 -- " + withoutCapabilities + "scenario use_a_controlled_qkey", want: "qkey EPERM"},

		{script: "must_fail with net_raw tee /sys/class/net/ib0/mode </dev/null", want: "Permission denied"},
		{script: "echo connected | with net_admin tee /sys/class/net/ib0/mode", want: "connected"},

		{script: "rdma system set netns shared"},
		{script: "must_fail rdma system set netns exclusive", want: "Operation not supported"},
		{script: "with net_admin rdma res show mr", want: "rkey 0x"},
		{script: withoutCapabilities + "rdma res show mr | grep mrlen | must_fail grep key"},
	}
	output, _ := runOnFabric(t, "--netns", withFunction+scriptOf(steps))
	wantSteps(t, steps, output)
}

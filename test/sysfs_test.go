//go:build linux

package test

// These tests are of the tools that look for an adapter in sysfs.

import "testing"

// mixedCards is a fabric whose first host has an adapter with Mellanox's ids, and one with Verbena's.
const mixedCards = `
version: 1
hosts:
  - name: node1
    adapters:
      - &card {name: mlx5_0, vendor_id: 0x2c9, device_id: 0x101b, rate: 4xHDR, pci: {local_cpus: 0}}
      - {name: hca1, pci: {driver: other, numa_node: -1, link_speed: 2.5, link_width: x4}}
  - name: node2
    adapters: [*card, {name: hca1, vendor_id: 0x2c9, device_id: 0x1003}]
cables: [[node1/mlx5_0, node2/mlx5_0], [node1/hca1, node2/hca1]]`

func onMixedCards(t *testing.T, flags, script string) string {
	t.Helper()
	output, _ := runOnFabric(t, flags+" -f "+writeSharedFile(t, "mixed.yaml", mixedCards), script)
	return output
}

func TestToolsFindTheAdaptersOnPCI(t *testing.T) {
	steps := []step{
		{"lspci -nk -s 001b:01: 2>/dev/null", "0207: 15b3:101b Subsystem: 15b3:101b Kernel driver in use: mlx5_core"},
		{"lspci -vv -s 001b:02: 2>/dev/null", "LnkSta: Speed 2.5GT/s, Width x4"},
		{"lstopo-no-graphics", `PCI 001b:01:00.0 (InfiniBand) OpenFabrics "mlx5_0"`},
		{"hwloc-calc --physical-output --intersect pu os=mlx5_0; echo only", "0 only"},
		{"busybox lsmod", "ib_uverbs"},
		{"verbena hca disable node1/mlx5_0; lspci -n -d ::0207 | wc -l; echo left", "1 left"},
	}
	wantSteps(t, steps, onMixedCards(t, "", scriptOf(steps)))
}

func TestAnAdapterHasOneIdentityEverywhere(t *testing.T) {
	steps := []step{
		{"ibv_devinfo -d mlx5_0", "vendor_id: 0x02c9 vendor_part_id: 4123"},
		{"smpquery -C mlx5_0 -D nodeinfo 0", "DevId:...........................0x101b"},
		{"ibstat mlx5_0", "CA type: MT4123"},
		{"cat /sys/class/infiniband/mlx5_0/device/vendor", "0x15b3"},
	}
	wantSteps(t, steps, onMixedCards(t, "", scriptOf(steps)))
}

// perftest and UCX are linked with the mlx5 provider, which libibverbs then tries first.
func TestAnAdapterWithMellanoxsIDsStillGetsTheRXEProvider(t *testing.T) {
	output := onMixedCards(t, "", serverFunctions+setFreePort()+`
		start_server ib_send_lat -d mlx5_0 -n 100 -p $port
		listening $port
		ib_send_lat -d mlx5_0 -n 100 -p $port node2
		wait_for_server
		ucx_info -d | tr -d '#'`)
	wantAll(t, output, "t_typical", "Transport: rc_verbs Device: mlx5_0:1")
	wantNone(t, output, "Warning")
}

func TestSysfsIsLaidOutAsOnLinux(t *testing.T) {
	const function = "/sys/devices/pci001b:02/001b:02:00.0"
	for _, tools := range []string{"", withoutLibrary, "busybox "} {
		t.Run("tools="+tools, func(t *testing.T) {
			steps := []step{
				{tools + "readlink /sys/class/infiniband/hca1/device", "../../../001b:02:00.0"},
				{tools + "readlink -f /sys/class/infiniband_mad/umad1/device", function},
				{tools + "ls /sys/class | grep -c infiniband; echo classes", "3 classes"},
				{tools + "ls -l /sys/bus/pci/devices/", "001b:02:00.0 -> ../../../devices/pci001b:02/001b:02:00.0"},
				{tools + "ls /dev | grep -x -e infiniband -e null", "infiniband null"},
				{"(cd /sys/module; " + tools + "ls | grep ib_umad)", "ib_umad"},
				{"(cd /sys/module; " + tools + "cat ib_core/initstate)", "live"},
				{tools + "find /sys/class/infiniband/ | wc -l; echo paths", "3 paths"},
				{tools + "find /sys/devices -name umad1 2>/dev/null || :", function + "/infiniband_mad/umad1"},
				{tools + "ls /sys/class/infiniband/hca1/device/subsystem/", "devices drivers"},
			}
			output, _ := runOnFabric(t, "", scriptOf(steps))
			wantSteps(t, steps, output)
		})
	}
}

func TestAWorkingDirectoryInSysfsHasItsTrueName(t *testing.T) {
	output, _ := runOnFabric(t, "", `(
		cd /sys/class/infiniband/hca0/device
		/bin/pwd -P
		readlink -f driver
		cd -P ../..
		/bin/pwd -P)`)
	wantWords(t, output, "/sys/devices/pci001b:01/001b:01:00.0 /sys/bus/pci/drivers/verbena /sys/devices")
}

func TestAWorkingDirectoryInSysfsCannotBeChanged(t *testing.T) {
	output, _ := runOnFabric(t, "", `(
		cd /sys/class/infiniband/hca0
		for change in 'mkdir new' 'rm -f node_guid' 'mv fw_ver new' 'ln -s ports new' 'rmdir ports'; do
			must_fail $change
		done 2>&1 | grep -c 'not permitted'
		cat /proc/self/cwd/node_type)`)
	wantWords(t, output, "5 1: CA")
}

// Python lists a descriptor through a duplicate.
func TestAWalkByDescriptorsFindsTheAdapters(t *testing.T) {
	output, _ := runOnFabric(t, "", python(`
import os
print([top for top, *_ in os.fwalk("/sys/class") if top.endswith("_mad")])`))
	wantWords(t, output, "['/sys/class/infiniband_mad']")
}

func TestANewDescriptionReachesTheSubnetManager(t *testing.T) {
	underBothManagers(t, "", `
		verbena on node2 -- sh -c 'echo rack7 >/sys/class/infiniband/hca1/node_desc'
		await 'saquery NR | grep rack7'
		ibhosts`, func(t *testing.T, output string) { wantAll(t, output, `"rack7"`) })
}

func TestAnsibleFindsTheInterfacesAdapter(t *testing.T) {
	skipWithoutLongTool(t, "ansible")
	output := onMixedCards(t, "--netns", `
		export LC_ALL=C.UTF-8 ANSIBLE_REMOTE_TMP=$PWD
		ansible localhost -m setup -a 'gather_subset=network filter=ansible_ib0,ansible_hostname' </dev/null`)
	wantAll(t, output, `"ansible_hostname": "node1"`, `"module": "mlx5_core"`, `"pciid": "001b:01:00.0"`,
		`"type": "infiniband"`)
}

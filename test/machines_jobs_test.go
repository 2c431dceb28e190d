//go:build linux

package test

// These tests run the examples that start jobs with --interface, under Slurm and in pods.

import (
	"path/filepath"
	"runtime"
	"testing"

	"github.com/verbena-ib/verbena/internal/linux/preload"
)

// slurmMachines makes the machines m1 to m3, and tells with-slurm to start its slurmds there, without
// capabilities. The script's own network is the controller's.
const slurmMachines = machineFunctions + `
	hostname controller
	printf '127.0.0.1 localhost\n192.0.2.254 controller\n' >hosts
	for n in 1 2 3; do
		new_machine $n
		echo 192.0.2.$n m$n >>hosts
	done
	mount --bind hosts /etc/hosts
	printf '#!/bin/sh\nmachine=$1; shift; exec at $machine setpriv --ambient-caps -all "$@"\n' >unprivileged
	chmod +x unprivileged
	export HOSTS='m1 m2 m3' ON=unprivileged
`

// countedTask runs a rank, and fails unless its adapter has sent the rank's messages. It prints where it ran.
const countedTask = `set -e
	"$@"
	words=$(cat /sys/class/infiniband/hca0/ports/1/counters/port_xmit_data)
	[ $((4 * words)) -gt 3000000 ] || { echo "$(hostname) has sent only $words words"; exit 1; }
	echo "task $SLURM_PROCID of job $SLURM_JOB_ID was on $(hostname)"
`

func TestSlurmAcrossMachines(t *testing.T) {
	skipWithoutLongTool(t, "slurmd")
	task := "sh " + writeSharedFile(t, "counted-task", countedTask) + " " + debianOpenMPI.compile(t, "job", mebibyte)
	jobs := prelude + `
		# sbatch --wait would look only after 2, 10 and 42 seconds.
		run_job() {
			id=$(sbatch --parsable "$@" examples/slurm/roce.sbatch ` + task + `)
			await '[ -z "$(squeue --noheader)" ]' || :
			cat slurm-$id.out
			scontrol show job $id | grep JobState=COMPLETED
		}
		run_job
		run_job --nodes 3 --ntasks-per-node 4`
	script := prelude + linkExamples(t) + slurmMachines + "examples/slurm/with-slurm sh -c " + quote(jobs) + `
		for machine in $HOSTS; do
			# The packets have really left the machine, and no adapter is left.
			[ $(at $machine nstat -asz UdpOutDatagrams | awk 'NR == 2 { print $2 }') -gt 100 ]
			await "! at $machine ss -Hlun | grep 4791"
		done`

	// The user keeps its ID, since a slurmd that is root needs to set its groups.
	output := runScriptOK(t, "exec unshare -Ucnum --keep-caps sh -c "+quote(script))
	wantRanks(t, output, 4)
	wantRanks(t, output, 12)
	wantAll(t, output,
		"task 0 of job 1 was on m1", "task 1 of job 1 was on m1",
		"task 2 of job 1 was on m2", "task 3 of job 1 was on m2",
		"task 11 of job 2 was on m3")
}

// privatePodman sets up a podman for root, in network and mount namespaces that are the script's own.
// Its network named pods has a DNS server, and no way out.
const privatePodman = `
	ip link set lo up
	mount -t tmpfs tmpfs /run
	mount -t tmpfs tmpfs /var/lib
	mount -t tmpfs tmpfs /dev/shm
	export CONTAINERS_CONF=$PWD/containers.conf CONTAINERS_STORAGE_CONF=$PWD/storage.conf
	cat >containers.conf <<END
[containers]
log_driver = "k8s-file"
default_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "none"
[network]
network_backend = "netavark"
network_config_dir = "$PWD/networks"
END
	printf '[storage]\ndriver = "vfs"\ngraphroot = "/var/lib/store"\nrunroot = "/run/store"\n' >storage.conf
	podman network create --internal --subnet 192.0.2.0/24 pods
`

// importImage makes the image localhost/verbena from the directory root, and the machine's ib_write_bw.
const importImage = `
	programs="/usr/bin/sh /usr/bin/ib_write_bw $(ls /usr/lib/*/libibverbs/librxe-*.so)"
	libraries=$(ldd $programs | awk '/\(0x/ && /\// { print $(NF - 1) }' | sed 's|^/lib|/usr/lib|' | sort -u)
	cp --parents --dereference $programs $libraries root
	rm root/etc/libibverbs.d/*
	cp /etc/libibverbs.d/rxe.driver root/etc/libibverbs.d
	chmod 1777 root/tmp
	tar -C root -c . | podman import --quiet --change ENV=PATH=/usr/bin - localhost/verbena
`

// It needs root, because an ordinary user may have no second ID for the pods' user.
func TestTwoPodsWithoutPrivilege(t *testing.T) {
	skipWithoutLongTool(t, "podman")
	prefix := filepath.Join(t.TempDir(), "usr")
	if err := preload.Install(prefix, runtime.GOARCH, *compiler); err != nil {
		t.Fatal(err)
	}
	script := prelude + linkExamples(t) + privatePodman + makeRoot + `
		cp -a ` + prefix + ` root
		install -D $(command -v verbena) root/usr/bin/verbena
	` + importImage + `
		remove_pods() {
			for pod in $(podman pod rm --all --force --time 0); do
				rmdir /sys/fs/cgroup/*/libpod_parent/$pod 2>/dev/null || : # podman leaves some of cgroup v1
			done
		}
		trap remove_pods EXIT
		podman kube play --network pods examples/kubernetes/pods.yaml
		for name in rdma-client-perftest rdma-server-perftest; do
			await "podman inspect -f '{{.State.Status}} {{.State.ExitCode}}' $name | grep 'exited 0'" ||
				{ podman logs $name; exit 1; }
			podman logs $name
			podman inspect -f '{{.Name}} {{.Config.User}} {{.BoundingCaps}} {{.HostConfig.SecurityOpt}}' $name
		done`
	output := runScriptAsRoot(t, "exec unshare -nm sh -c "+quote(script))
	for _, name := range []string{"rdma-client-perftest", "rdma-server-perftest"} {
		wantAll(t, output, name+" 65534:65534 [] [no-new-privileges]")
	}
	const addressOfGID = "255:255:192:00:02:"
	wantAll(t, output, "Link type : Ethernet", addressOfGID+"02", addressOfGID+"03", "MsgRate[Mpps] 65536 1000")
}

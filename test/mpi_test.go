//go:build linux

package test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// mpi is an installation of MPI.
type mpi struct {
	compiler, launcher string
	hostsFlag          string
	prefix             string // unless it is Debian's
}

var (
	debianOpenMPI = mpi{compiler: "mpicc.openmpi", launcher: "mpirun.openmpi", hostsFlag: "-H"}
	debianMPICH   = mpi{compiler: "mpicc.mpich", launcher: "mpirun.mpich", hostsFlag: "-hosts"}
)

// mpiIn returns the installation below the prefix that a variable names.
func mpiIn(t *testing.T, variable, hostsFlag string) mpi {
	prefix := os.Getenv(variable)
	if !longTestsWanted() || prefix == "" {
		t.Skip("it needs VERBENA_TEST_LONG and " + variable)
	}
	return mpi{
		compiler: prefix + "/bin/mpicc", launcher: prefix + "/bin/mpirun", hostsFlag: hostsFlag, prefix: prefix,
	}
}

// compile builds testdata/mpi.c in binDir, for messages of a number of integers, and returns its path.
func (m mpi) compile(t *testing.T, name string, count int) string {
	t.Helper()
	path := filepath.Join(binDir, name)
	compile := exec.Command(m.compiler, "-Wall", "-Werror", fmt.Sprint("-DCOUNT=", count),
		"testdata/mpi.c", "-o", path)
	if m.prefix != "" {
		compile.Args = append(compile.Args, "-Wl,-rpath,"+m.prefix+"/lib")
		compile.Env = append(os.Environ(), "OMPI_CC=cc", "MPICH_CC=cc")
	}
	if output, err := compile.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return path
}

// mebibyte is how many integers make a message of that size.
const mebibyte = 1 << 18

// trafficFunctions look at port counters. Each rank of a job with messages of a mebibyte sends more than
// three of those to other ranks.
const trafficFunctions = `
# sent HOST prints how many bytes the host's ports have sent.
sent() {
	verbena on $1 -- sh -c 'cat /sys/class/infiniband/*/ports/1/counters/port_xmit_data' |
		awk '{ words += $1 } END { printf "%d\n", 4 * words }'
}

# want_traffic HOST... fails unless each host has sent its rank's messages through the fabric.
want_traffic() {
	for host; do
		[ $(sent $host) -gt 3000000 ] || { echo "$host has sent only $(sent $host) bytes"; exit 1; }
	done
}

# want_no_traffic HOST fails if the host has sent more than it takes to bring its ports up.
want_no_traffic() {
	[ $(sent $1) -lt 20000 ] || { echo "$1 has sent $(sent $1) bytes"; exit 1; }
}
`

func wantRanks(t *testing.T, output string, ranks int) {
	t.Helper()
	for rank := range ranks {
		wantAll(t, output, fmt.Sprintf("rank %d of %d is right", rank, ranks))
	}
	wantNone(t, output, "UCX  WARN", "UCX  ERROR")
}

func TestTheManualsMPILine(t *testing.T) {
	debianOpenMPI.compile(t, "a.out", mebibyte)
	flags, job, _ := strings.Cut(commandsFromManual(t, "connecting.md", "mpirun"), " -- ")
	flags = strings.TrimPrefix(flags, "verbena run ")
	output, direct := runOnFabric(t, flags, trafficFunctions+job+"want_traffic node1 node2 node3 node4")
	wantRanks(t, output, 4)
	wantDirectPathUsed(t, flags, direct)
}

// checkPlacements runs a job within one host, and then one with two ranks on each of two hosts.
func (m mpi) checkPlacements(t *testing.T, flags string) {
	job := func(hosts string) string {
		return fmt.Sprintf("\n%s %s $(verbena hostfile --format list %s) -n 4 %s/job\n",
			m.launcher, m.hostsFlag, hosts, binDir)
	}
	m.compile(t, "job", mebibyte)
	withinOne := job("--slots 4 node2") + "want_no_traffic node2"
	onTwo := job("--slots 2 'node[2-3]'") + "want_traffic node2 node3; want_no_traffic node1"
	if strings.Contains(flags, "--netns") { // where the launcher's own messages cross the fabric
		withinOne = ""
		onTwo = job("--slots 2 'node[2-3]'") + "want_traffic node2 node3"
	}
	output, direct := runOnFabric(t, "--hosts 3 "+flags, trafficFunctions+withinOne+onTwo)
	wantRanks(t, output, 4)
	wantDirectPathUsed(t, flags, direct)
}

func TestMPIUsesTheFabricOnlyBetweenHosts(t *testing.T) {
	for name, find := range map[string]func(*testing.T) mpi{
		"Open MPI":       func(*testing.T) mpi { return debianOpenMPI },
		"MPICH":          func(*testing.T) mpi { return debianMPICH },
		"other Open MPI": func(t *testing.T) mpi { return mpiIn(t, "VERBENA_TEST_OPENMPI", "-H") },
		"other MPICH":    func(t *testing.T) mpi { return mpiIn(t, "VERBENA_TEST_MPICH", "-hosts") },
	} {
		t.Run(name, func(t *testing.T) {
			m := find(t)
			m.checkPlacements(t, "")
			if longTestsWanted() {
				m.checkPlacements(t, "--netns")
			}
		})
	}
}

func TestTheUsersMPISettingsWin(t *testing.T) {
	output := runScriptOK(t, `
		show() { verbena run -- ompi_info --parsable --level 9 --param pml all | grep 'param:pml:value'; }
		show
		OMPI_MCA_pml=cm show
		mkdir .openmpi
		echo 'pml = ob1' >.openmpi/mca-params.conf
		XDG_CACHE_HOME=$HOME/.cache HOME=$PWD show`)
	wantWords(t, strings.ReplaceAll(output, "mca:pml:base:param:pml:value:", ""), "^cm cm ob1")
}

func TestMPIAsRoot(t *testing.T) {
	job := debianOpenMPI.compile(t, "job", 1<<10)
	wantRanks(t, runScriptAsRoot(t, "verbena run -- mpirun -H node1,node2 "+job), 2)
}

// mpiByHand starts ranks with mpirun on one host, each of which moves to a host of its own. It
// names everything that MPI is to use.
func mpiByHand(ranks int, program string) string {
	return fmt.Sprintf(`
		export UCX_TLS=rc_verbs,ud_verbs,self OMPI_MCA_pml=ucx OMPI_MCA_osc=ucx OMPI_MCA_btl=self
		export OMPI_MCA_opal_common_ucx_tls=any OMPI_MCA_opal_common_ucx_devices=any
		mpirun --oversubscribe -n %d sh -c 'exec verbena on node$((OMPI_COMM_WORLD_RANK + 1)) -- %s'
	`, ranks, program)
}

func TestMPIWithRanksPlacedByHand(t *testing.T) {
	job := mpiByHand(4, debianOpenMPI.compile(t, "job", mebibyte))
	output, _ := runOnFabric(t, "--hosts 4 --hcas 1", trafficFunctions+job+"want_traffic node1 node2 node3 node4")
	wantRanks(t, output, 4)
}

// The ranks never yield, so on a machine with few cores the job ends only if Verbena yields for them.
func TestMPIWithMoreRanksThanCores(t *testing.T) {
	const ranks = 64
	output, _ := runOnFabric(t, fmt.Sprint("--hcas 1 --hosts ", ranks),
		"export OMPI_MCA_oob_tcp_if_include=lo OMPI_MCA_mpi_yield_when_idle=0"+
			mpiByHand(ranks, debianOpenMPI.compile(t, "job", 1<<12)))
	wantRanks(t, output, ranks)
}

func TestSlurm(t *testing.T) {
	if !longTestsWanted() {
		t.Skip("it needs VERBENA_TEST_LONG")
	}
	openMPIJob := debianOpenMPI.compile(t, "a.out", mebibyte)
	flags, manualsJob, _ := strings.Cut(commandsFromManual(t, "jobs.md", "with-slurm"), " -- ")
	flags = strings.TrimPrefix(flags, "verbena run ")
	const withSlurm = "examples/slurm/with-slurm "
	for name, job := range map[string]string{
		"the manual's": manualsJob,
		"MPICH":        withSlurm + "srun -N 4 --mpi=pmi2 " + debianMPICH.compile(t, "job", mebibyte),
		"sbatch":       withSlurm + "sbatch --wait -N 4 -o out --wrap 'mpirun " + openMPIJob + "'; cat out",
	} {
		t.Run(name, func(t *testing.T) {
			// IPoIB also moves the ports' counters, so it must have carried less than one message.
			output, direct := runOnFabric(t, flags, linkExamples(t)+trafficFunctions+job+`
				want_traffic node1 node2 node3 node4
				[ $(verbena on node2 -- cat /sys/class/net/ib0/statistics/tx_bytes) -lt 1000000 ]
				[ -z "$(ls -d tmp.* 2>/dev/null)" ]`)
			wantRanks(t, output, 4)
			wantDirectPathUsed(t, flags, direct)
		})
	}
	wantFailure(t, linkExamples(t)+"verbena run "+withSlurm+"true", 125, "--netns")
}

//go:build linux

// Package fanout runs many commands at once, and labels each line that they print. Start reading at
// [Run].
//
// Nothing here needs the fabric's Loop.
package fanout

import (
	"errors"
	"fmt"
	"io"
	"os/exec"
	"runtime"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/launch"
)

// Job is a command, and the label of its lines.
type Job struct {
	Label string
	Argv  []string
}

// Run starts all the jobs, with no input, and returns their statuses once they have ended and their
// output has. Meanwhile it passes this process's signals on to each job's process group. If one job
// cannot be started, it kills the others.
func Run(jobs []Job, stdout, stderr io.Writer) ([]unix.WaitStatus, error) {
	runtime.LockOSThread() // a child gets its parent-death signal when the thread that forked it ends
	defer runtime.UnlockOSThread()
	groups := launch.NewGroups()
	defer groups.Close()
	out := &output{stdout: stdout, stderr: stderr}

	var finished sync.WaitGroup
	defer finished.Wait()
	statuses := make([]unix.WaitStatus, len(jobs))
	for i, job := range jobs {
		wait, err := start(job, groups, out)
		if err != nil {
			groups.Signal(unix.SIGKILL)
			return nil, fmt.Errorf("cannot start the command for %s: %w", job.Label, err)
		}
		finished.Go(func() { statuses[i] = wait() })
	}
	groups.Relay()
	finished.Wait()
	return statuses, out.err
}

// start starts a job. wait copies its output to the end, and returns its status.
func start(job Job, groups *launch.Groups, out *output) (wait func() unix.WaitStatus, _ error) {
	cmd := exec.Command(job.Argv[0], job.Argv[1:]...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: unix.SIGKILL}
	stdout, outErr := cmd.StdoutPipe()
	stderr, errErr := cmd.StderrPipe()
	if err := errors.Join(outErr, errErr); err != nil {
		return nil, err
	}
	if err := groups.Start(cmd); err != nil {
		return nil, err
	}
	return func() unix.WaitStatus {
		var copied sync.WaitGroup
		copied.Go(func() { out.copyLines(out.stderr, job.Label, stderr) })
		out.copyLines(out.stdout, job.Label, stdout)
		copied.Wait()
		return groups.Wait(cmd)
	}, nil
}

// ExitStatus returns the status that a shell gives for a command that has ended.
func ExitStatus(status unix.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

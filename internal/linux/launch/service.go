//go:build linux

package launch

import (
	"errors"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/seccomp"
)

// Service starts any number of commands under one seccomp filter, for a daemon. Because this process
// is their ancestor, Yama lets it reach their memory.
type Service struct {
	thread   dedicatedThread
	listener *seccomp.Listener
	served   chan error // gets the result of listener.Serve
	sigchld  chan os.Signal
	reaper   sync.WaitGroup

	mu      sync.Mutex
	running map[int]*Process // by id; nil once the service is closed
}

// Process is a command that a Service has started.
type Process struct {
	service *Service
	pid     int
	status  chan unix.WaitStatus
}

// NewService returns a service that passes the caught system calls of its commands to a supervisor. From
// then on it reaps every child of this process.
func NewService(supervisor Supervisor) (*Service, error) {
	if err := becomeSubreaper(); err != nil {
		return nil, err
	}
	thread := newDedicatedThread()
	listener, err := thread.installFilter(supervisor.Options)
	if err != nil {
		thread.close()
		return nil, err
	}
	s := &Service{
		thread:   thread,
		listener: listener,
		served:   make(chan error, 1),
		sigchld:  make(chan os.Signal, 1),
		running:  map[int]*Process{},
	}
	go func() { s.served <- listener.Serve(supervisor.Handle) }()
	signal.Notify(s.sigchld, unix.SIGCHLD)
	s.reaper.Go(func() {
		for range s.sigchld {
			s.reap()
		}
	})
	return s, nil
}

// reap reaps the children that have ended, both commands and orphans.
func (s *Service) reap() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		var status unix.WaitStatus
		pid, _ := unix.Wait4(-1, &status, unix.WNOHANG|unix.WALL, nil)
		if pid <= 0 {
			return
		}
		if p := s.running[pid]; p != nil {
			p.status <- status
			delete(s.running, pid)
		}
	}
}

// Start starts this program again, with the arguments argv, in a session of its own. files become its
// standard input, output and error.
func (s *Service) Start(argv, env []string, files []uintptr) (*Process, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running == nil {
		return nil, errors.New("the fabric is going down")
	}
	files, release := avoidPrivateRange(files)
	defer release()
	pid, err := s.thread.forkExec("/proc/self/exe", argv, &syscall.ProcAttr{
		Env:   env,
		Files: files,
		Sys:   &syscall.SysProcAttr{Setsid: true, Pdeathsig: unix.SIGKILL},
	})
	if err != nil {
		return nil, err
	}
	p := &Process{service: s, pid: pid, status: make(chan unix.WaitStatus, 1)}
	s.running[pid] = p
	return p, nil
}

// avoidPrivateRange prevents a deadlock. Between fork and exec, a child may duplicate a descriptor to
// the number after the highest of its files. If that number is in seccomp.Private, the call is caught
// and waits for this process, which cannot collect garbage until the child has called exec.
//
// So it returns files with the highest replaced, if need be, by a duplicate above that range.
// release closes the duplicate.
func avoidPrivateRange(files []uintptr) (safe []uintptr, release func()) {
	if len(files) == 0 {
		return files, func() {}
	}
	highest := slices.Max(files)
	if !seccomp.Private().Has(int(highest) + 1) {
		return files, func() {}
	}
	above, err := unix.FcntlInt(highest, unix.F_DUPFD_CLOEXEC, seccomp.PrivateEnd)
	if err != nil {
		return files, func() {}
	}
	safe = slices.Clone(files)
	safe[slices.Index(files, highest)] = uintptr(above)
	return safe, func() { _ = unix.Close(above) }
}

// Wait waits for the process to end, and returns its status. It may be called only once.
func (p *Process) Wait() unix.WaitStatus { return <-p.status }

// Signal sends a signal to the process's group. It does nothing once the process has been reaped,
// when its id may be another's.
func (p *Process) Signal(sig unix.Signal) {
	s := p.service
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running[p.pid] == p {
		_ = unix.Kill(-p.pid, sig) // the group exists
	}
}

// Close ends every process that the service has started, and their descendants. Commands that were
// still running count as killed by SIGTERM.
func (s *Service) Close() error {
	signal.Stop(s.sigchld)
	close(s.sigchld)
	s.reaper.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	endDescendants(noProcess)
	for _, p := range s.running {
		p.status <- unix.WaitStatus(unix.SIGTERM)
	}
	s.running = nil
	s.listener.Stop()
	defer s.thread.close()
	return errors.Join(<-s.served, s.listener.Close())
}

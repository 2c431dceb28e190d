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

// Service starts any number of commands under one trap layer, in place of Run.
// As their ancestor, it may reach their memory whatever Yama says.
type Service struct {
	thread   dedicatedThread
	listener *seccomp.Listener
	served   chan error
	sigchld  chan os.Signal
	reaped   sync.WaitGroup

	mu      sync.Mutex
	running map[int]chan unix.WaitStatus // nil once it is closed
}

// NewService starts to hand the caught calls of its commands to handle.
func NewService(handle func(*seccomp.Call)) (s *Service, err error) {
	if err := becomeSubreaper(); err != nil {
		return nil, err
	}
	s = &Service{thread: newDedicatedThread(), served: make(chan error, 1), sigchld: make(chan os.Signal, 1), running: map[int]chan unix.WaitStatus{}}
	if s.thread.do(func() { s.listener, err = installFilter() }); err != nil {
		close(s.thread)
		return nil, err
	}
	go func() { s.served <- s.listener.Serve(handle) }()
	signal.Notify(s.sigchld, unix.SIGCHLD)
	s.reaped.Go(func() {
		for range s.sigchld {
			s.reap()
		}
	})
	return s, nil
}

func (s *Service) reap() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		var status unix.WaitStatus
		pid, _ := unix.Wait4(-1, &status, unix.WNOHANG|unix.WALL, nil)
		if pid <= 0 {
			return
		}
		if ended := s.running[pid]; ended != nil {
			ended <- status
			delete(s.running, pid)
		}
	}
}

// Start starts this program again in a session of its own, with three descriptors.
// Signal signals its process group, for as long as it runs.
func (s *Service) Start(argv, env []string, files []uintptr) (ended <-chan unix.WaitStatus, signal func(unix.Signal), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running == nil {
		return nil, nil, errors.New("the fabric is going down")
	}
	// The child may duplicate a descriptor to the number after its highest. If that were caught,
	// it would wait for this process, which cannot collect garbage until the child has called exec.
	if highest := slices.Max(append([]uintptr{0}, files...)); seccomp.Private().Has(int(highest) + 1) {
		if above, err := unix.FcntlInt(highest, unix.F_DUPFD_CLOEXEC, seccomp.PrivateEnd); err == nil {
			defer unix.Close(above)
			files = slices.Clone(files)
			files[slices.Index(files, highest)] = uintptr(above)
		}
	}
	var pid int
	attr := syscall.ProcAttr{Env: env, Files: files, Sys: &syscall.SysProcAttr{Setsid: true, Pdeathsig: unix.SIGKILL}}
	if s.thread.do(func() { pid, err = syscall.ForkExec("/proc/self/exe", argv, &attr) }); err != nil {
		return nil, nil, err
	}
	status := make(chan unix.WaitStatus, 1)
	s.running[pid] = status
	return status, func(sig unix.Signal) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.running[pid] == status {
			_ = unix.Kill(-pid, sig) // it has not been reaped
		}
	}, nil
}

// Close ends every process that the service has started, and theirs.
func (s *Service) Close() error {
	signal.Stop(s.sigchld)
	close(s.sigchld)
	s.reaped.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	endDescendants()
	for _, ended := range s.running {
		ended <- unix.WaitStatus(unix.SIGTERM)
	}
	s.running = nil
	s.listener.Stop()
	defer close(s.thread)
	return errors.Join(<-s.served, s.listener.Close())
}

package cli

// This file starts and ends a fabric that serves Linux programs.

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/hw/capture"
	"github.com/verbena-ib/verbena/internal/linux/kernel"
	"github.com/verbena-ib/verbena/internal/linux/launch"
	"github.com/verbena-ib/verbena/internal/linux/netns"
	"github.com/verbena-ib/verbena/internal/linux/probe"
	"github.com/verbena-ib/verbena/internal/linux/rawpoll"
	"github.com/verbena-ib/verbena/internal/service"
	"github.com/verbena-ib/verbena/internal/view"
)

// session is a fabric in this process, with Linux's RDMA interface on top.
type session struct {
	fabric     *service.Local
	kernel     *kernel.Kernel
	namespaces *netns.Hosts     // nil without --netns
	capture    *capture.Capture // nil without --capture
	view       *view.Server     // nil without --view
}

// checkMachine refuses a fabric that could not run here. It must come before anything is made,
// since with --netns it may start this program again in a new user namespace.
func (f *fabricFlags) checkMachine() error {
	if f.cmd.Flag("name").Changed && f.cmd.Name() != "up" {
		return errors.New("--name is for a lasting fabric; run a command on one with 'verbena on'")
	}
	if insideFabric() {
		return errors.New("this is already inside a fabric, and fabrics do not nest; " +
			"run the command as it is, or on another host with 'verbena on HOST', or leave this fabric first")
	}
	if _, err := launch.CheckKernel(); err != nil {
		return err
	}
	if _, err := launch.CheckPtrace(); err != nil {
		return err
	}
	if err := probe.CheckProc(); err != nil {
		return err
	}
	if f.netns && f.interfaces == nil { // config refuses the two together
		return netns.Acquire()
	}
	return nil
}

// startSession starts the fabric that flags describe. Its temporary files go in dir, if that is given.
// warn must not block.
func startSession(ctx context.Context, flags *fabricFlags, dir string, warn func(string)) (*session, error) {
	s := new(session)
	if err := s.startFabric(ctx, flags); err != nil {
		return nil, errors.Join(err, s.close())
	}
	if err := s.startKernel(flags, dir, warn); err != nil {
		return nil, errors.Join(err, s.close())
	}
	if err := s.startView(flags); err != nil {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}

func (s *session) startFabric(ctx context.Context, flags *fabricFlags) error {
	config, err := flags.config()
	if err != nil {
		return err
	}
	if flags.netns {
		s.namespaces = netns.New()
		s.namespaces.KeepHostname = flags.keepHostname
		config.StackOf = s.namespaces.StackOf
		config.NewNetdev = s.namespaces.NewNetdev
	}
	if flags.capture != "" {
		output, err := createOutput(flags.capture)
		if err != nil {
			return err
		}
		s.capture = capture.New(output, nil)
		config.Tap = &s.capture.Tap
	}
	done := progress(fmt.Sprintf("bringing %d hosts up", len(config.Description.Hosts)))
	defer done()
	s.fabric, err = service.Start(ctx, config)
	return err
}

func (s *session) startKernel(flags *fabricFlags, dir string, warn func(string)) error {
	config := kernel.Config{
		Cluster:      s.fabric.Cluster,
		Dir:          dir,
		Namespaces:   s.namespaces,
		KeepHostname: flags.keepHostname,
		Warn:         warn,
		Control:      func(conn *os.File) { go service.Serve(s.fabric, conn) },
	}
	if flags.host != "" {
		host, err := s.fabric.FindHost(flags.host)
		if err != nil {
			return err
		}
		config.Host = host.Index
	}
	preloaded, err := flags.prepareProcess()
	if err != nil {
		return err
	}
	config.Libraries = filepath.SplitList(os.Getenv("LD_PRELOAD"))
	config.Direct = preloaded && !flags.noDirect
	runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + rawpoll.Threads)
	s.kernel = kernel.New(config)
	s.kernel.Uverbs.Engine = &flags.engine
	s.fabric.SetPrograms(linuxPrograms{s.kernel})
	return nil
}

// prepareProcess gives this process the environment and the limits that the fabric's programs inherit, and reports
// whether they get the preloaded library.
func (f *fabricFlags) prepareProcess() (preloaded bool, err error) {
	limit, err := parseMemlock(f.memlock)
	if err != nil {
		return false, err
	}
	if limit != nil {
		if err := showMemlock(*limit); err != nil {
			return false, err
		}
	}
	return prepareEnvironment(service.Status{Namespaces: f.netns, Sanitize: f.sanitize})
}

// host returns the one on which the session's command starts.
func (s *session) host() *device.Host { return s.fabric.Cluster.Roster().Hosts[s.kernel.Host] }

// supervisor returns what answers the caught calls of the session's programs.
func (s *session) supervisor() launch.Supervisor {
	return launch.Supervisor{Options: s.kernel.FilterOptions(), Handle: s.kernel.Handle}
}

// close ends as much of a session as has been started.
func (s *session) close() (err error) {
	if s.fabric != nil {
		err = s.fabric.Close()
	}
	if s.view != nil {
		s.view.Close()
	}
	s.namespaces.Close()
	if s.capture != nil {
		err = errors.Join(err, closeCapture(s.capture))
	}
	return err
}

// linuxPrograms is the service.Programs of Linux's RDMA interface.
type linuxPrograms struct{ kernel *kernel.Kernel }

func (p linuxPrograms) ReapClosed() { p.kernel.CloseWatcher.Reap() }

func (p linuxPrograms) FillStatus(status *service.Status) {
	status.Direct = p.kernel.Direct && !status.Sanitize // which grants nothing
	status.DirectMessages = p.kernel.Uverbs.Direct.Carried()
	status.PID = os.Getpid()
	status.Namespaces = p.kernel.Namespaces != nil
}

func (p linuxPrograms) Namespaces(h *device.Host) []string {
	return p.kernel.Namespaces.Space(h).Paths()
}

func (linuxPrograms) Command(pid int) string {
	name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid)) // it may have just ended
	return strings.TrimSpace(string(name))
}

func (p linuxPrograms) Close() error { return p.kernel.Close() }

// warnWithoutBlocking is warn for a fabric, which must go on even if nobody reads standard error.
func warnWithoutBlocking(message string) {
	written := make(chan struct{})
	go func() {
		warn(message)
		close(written)
	}()
	select {
	case <-written:
	case <-time.After(time.Second):
	}
}

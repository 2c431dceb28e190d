package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"time"

	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/hw/capture"
	"github.com/verbena-ib/verbena/internal/linux/kernel"
	"github.com/verbena-ib/verbena/internal/linux/launch"
	"github.com/verbena-ib/verbena/internal/linux/netns"
	"github.com/verbena-ib/verbena/internal/linux/probe"
	"github.com/verbena-ib/verbena/internal/linux/rawpoll"
	"github.com/verbena-ib/verbena/internal/service"
)

// session is a fabric in this process, ready for programs.
type session struct {
	*cluster.Cluster
	kernel     *kernel.Kernel
	control    service.Server
	namespaces *netns.Hosts
	capture    *capture.Capture
}

// check is what must come before anything is made: with --netns, it may start the program again.
func (f *fabricFlags) check() error {
	if named := f.cmd.Flag("name"); named.Changed && f.cmd.Name() != "up" {
		return errors.New("--name is for a lasting fabric; run a command on one with 'verbena on'")
	}
	if insideFabric() {
		return errors.New("this is already inside a fabric, and fabrics do not nest; " +
			"run the command as it is, or on another host with 'verbena on HOST', or leave this fabric first")
	}
	_, kernelErr := launch.CheckKernel()
	_, ptraceErr := launch.CheckPtrace()
	if err := cmp.Or(kernelErr, ptraceErr, probe.CheckProc()); err != nil || !f.netns {
		return err
	}
	return netns.Acquire()
}

// start starts a fabric whose temporary files go in dir, if that is given.
func (f *fabricFlags) start(ctx context.Context, dir string) (*session, error) {
	description, options, err := f.plan()
	if err != nil {
		return nil, err
	}
	s := new(session)
	if f.netns {
		s.namespaces = netns.New()
		options.StackOf = s.namespaces.StackOf
	}
	if f.capture != "" {
		output, err := createOutput(f.capture)
		if err != nil {
			return nil, err
		}
		s.capture = capture.New(output, nil)
		options.Tap = &s.capture.Tap
	}
	done := progress(fmt.Sprintf("bringing %d hosts up", len(description.Hosts)))
	s.Cluster, err = cluster.Start(ctx, description, options)
	done()
	config := kernel.Config{Cluster: s.Cluster, Warn: warnWithoutBlocking, Namespaces: s.namespaces, Dir: dir}
	if err == nil && f.host != "" {
		s.Net.Do(func() { config.Host, err = s.HostIndex(f.host) })
	}
	if err == nil {
		config.Direct, err = prepareEnvironment(f.netns)
	}
	if config.Direct = config.Direct && !f.noDirect; err != nil {
		return nil, errors.Join(err, s.close())
	}
	s.serve(config)
	return s, nil
}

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

func (s *session) serve(config kernel.Config) {
	runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + rawpoll.Threads)
	config.Control = func(conn *os.File) { go s.control.Serve(conn) }
	s.kernel = kernel.New(config)
	s.control = service.Server{
		Cluster:    s.Cluster,
		CatchUp:    s.kernel.Closings.Reap,
		Namespaces: func(h *device.Host) []string { return s.namespaces.Space(h).Paths() },
		Status: func() service.FabricStatus {
			return service.FabricStatus{
				Direct: config.Direct, DirectMessages: s.kernel.Uverbs.Direct.Carried(), PID: os.Getpid(), Namespaces: s.namespaces != nil,
			}
		},
	}
}

func (s *session) close() (err error) {
	if s.kernel != nil {
		err = s.kernel.Close()
	}
	if s.Cluster != nil {
		s.Close()
	}
	s.namespaces.Close()
	if s.capture != nil {
		err = errors.Join(err, closeCapture(s.capture))
	}
	return err
}

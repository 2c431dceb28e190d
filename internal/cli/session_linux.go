package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"

	"github.com/verbena-ib/verbena/internal/access"
	"github.com/verbena-ib/verbena/internal/capture"
	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/control"
	"github.com/verbena-ib/verbena/internal/linux/hot"
	"github.com/verbena-ib/verbena/internal/linux/kernel"
	"github.com/verbena-ib/verbena/internal/linux/launch"
	"github.com/verbena-ib/verbena/internal/linux/netns"
)

// session is a fabric in this process, ready for programs.
type session struct {
	*cluster.Cluster
	kernel     *kernel.Kernel
	control    control.Server
	namespaces *netns.Hosts
	capture    *capture.Capture
	file       *os.File // of the capture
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
	if err := cmp.Or(kernelErr, ptraceErr); err != nil || !f.netns {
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
		if err := s.startCapture(f.capture); err != nil {
			return nil, err
		}
		options.Tap = &s.capture.Tap
	}
	done := progress(fmt.Sprintf("bringing %d hosts up", len(description.Hosts)))
	s.Cluster, err = cluster.Start(ctx, description, options)
	done()
	config := kernel.Config{Cluster: s.Cluster, Warn: warn, Namespaces: s.namespaces, Dir: dir}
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

func (s *session) startCapture(path string) (err error) {
	if s.file, err = createOutput(path); err == nil {
		s.capture, err = capture.New(s.file, nil)
	}
	return err
}

// createOutput takes "-" for standard output.
func createOutput(path string) (*os.File, error) {
	if path != "-" {
		return os.Create(path)
	} else if isTerminal(os.Stdout) {
		return nil, errors.New("a capture is not for a terminal; give a file, or pipe it to 'tshark -r -'")
	}
	return os.Stdout, nil
}

func (s *session) serve(config kernel.Config) {
	runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + hot.Threads)
	config.Control = func(conn *os.File) { go s.control.Serve(conn) }
	s.kernel = kernel.New(config)
	s.control = control.Server{
		Cluster:    s.Cluster,
		CatchUp:    s.kernel.Closings.Reap,
		Namespaces: func(h *access.Host) []string { return s.namespaces.Space(h).Paths() },
		Status: func() control.FabricStatus {
			return control.FabricStatus{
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
	if s.namespaces.Close(); s.capture != nil {
		if captureErr := cmp.Or(s.capture.Flush(), s.file.Close()); captureErr != nil {
			err = errors.Join(err, fmt.Errorf("write the capture: %w", captureErr))
		}
	}
	return err
}

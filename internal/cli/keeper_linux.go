package cli

// This file is the process that runs the fabric which several `run --interface` share.

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/lifeline"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
	"github.com/verbena-ib/verbena/internal/linux/share"
	"github.com/verbena-ib/verbena/internal/sanitizer"
)

// keptFabric is the share.Fabric of a session.
type keptFabric struct {
	*session
	visits  atomic.Uint64
	handled lifeline.Group // the visit of the last call
}

// visit is the share.Visit of a keptFabric.
type visit struct {
	*keptFabric
	group   lifeline.Group
	start   time.Time
	earlier []sanitizer.Report
}

func (f *keptFabric) Admit() share.Visit[ending] {
	group := lifeline.Group(f.visits.Add(1))
	return visit{keptFabric: f, group: group, start: time.Now(), earlier: f.fabric.Reports.Reports()}
}

func (v visit) Handle(call *seccomp.Call) {
	if v.handled != v.group {
		v.handled = v.group
		v.fabric.Cluster.Net.Do(func() { v.kernel.Uverbs.Lifelines.Group = v.group })
	}
	v.kernel.Handle(call)
}

// Finish kills the programs that still have devices, as they do if the guest itself was killed.
func (v visit) Finish() *ending {
	v.fabric.Cluster.Net.Do(func() { v.kernel.Uverbs.Lifelines.Cut(v.group) })
	outcome := v.fabric.Outcome(v.start, summarySize)
	return &ending{Outcome: outcome, Reports: reportsSince(v.earlier, v.fabric.Reports.Reports())}
}

func (f *keptFabric) End(last *ending) {
	if err := f.close(); err != nil {
		last.Failure = err.Error()
	}
}

// runKeeper runs a fabric for runAsGuest.
func runKeeper(ctx context.Context, flags *fabricFlags) error {
	// A job's signals are for its commands, which may need their adapters to end in good order.
	signal.Ignore(unix.SIGHUP, unix.SIGINT, unix.SIGTERM)
	keeper, err := share.NewKeeper[ending](os.NewFile(readyFD+1, "the guests' socket"))
	if err != nil {
		return err
	}
	terms := flags.sharingTerms() // while it has the first command's directory and output
	s, err := startSession(ctx, flags, "", keeper.Warn)
	if err != nil {
		return err
	}
	if err := detach(); err != nil {
		return errors.Join(err, s.close())
	}
	welcome := share.Welcome{
		Terms:   terms,
		Host:    s.host().Name,
		ViewURL: s.viewURL(),
		Filter:  s.kernel.FilterOptions(),
		Label:   procmem.Thread(os.Getpid()).LocksLimit(),
	}
	keeper.Serve(welcome, &keptFabric{session: s})
	return nil
}

package service

// This file starts and ends a fabric in this process.

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/sanitizer"
	"github.com/verbena-ib/verbena/internal/sm/partition"
)

var (
	// ErrClosed says that the fabric has ended.
	ErrClosed = fmt.Errorf("the fabric: %w", backend.ErrClosed)
	// ErrPartitionsWithoutManager refuses a Config that has partitions and no subnet manager.
	ErrPartitionsWithoutManager = errors.New(
		"partitions belong to your subnet manager; give opensm the file with -P")
)

// Config describes a fabric to start.
type Config struct {
	Description *topology.Fabric
	cluster.Options
}

// LoadPartitions adds the partitions of a file in the format of opensm's partitions.conf.
func (c *Config) LoadPartitions(path string) (warnings []string, err error) {
	if c.Description.Partitions != nil {
		return nil, errors.New("the fabric file has partitions too; give them in one place")
	}
	c.Description.Partitions, warnings, err = partition.Load(path)
	return warnings, err
}

// Sanitize has the fabric's programs sanitized. suppressions is the path of a suppressions file, or "".
func (c *Config) Sanitize(suppressions string) (err error) {
	var rules sanitizer.Suppressions
	if suppressions != "" {
		rules, err = sanitizer.LoadSuppressions(suppressions)
	}
	c.Reports = sanitizer.NewLog(rules)
	return err
}

// Check refuses choices that contradict each other.
func (c *Config) Check() error {
	if c.Description.Partitions != nil && !c.Description.HasLayer(ib.InfiniBand) {
		return errors.New("partitions are InfiniBand's, and this fabric has only RoCE adapters")
	}
	if c.NoManager && c.Description.Partitions != nil {
		return ErrPartitionsWithoutManager
	}
	return nil
}

// Programs is the layer through which programs use a fabric: Linux's RDMA interface, or the Go
// library's back end. Its methods but Close are called under the fabric's Loop.
type Programs interface {
	// ReapClosed releases what programs have closed, if the fabric has yet to learn of that.
	ReapClosed()
	// FillStatus sets the fields that only this layer knows.
	FillStatus(*Status)
	// Namespaces returns the paths of a host's namespaces, if it has its own.
	Namespaces(*device.Host) []string
	// Command returns the name of a process, or nothing if that is not known.
	Command(pid int) string
	// Close ends the programs' use of the fabric.
	Close() error
}

// NoProcesses is the Programs of a fabric that serves no other process.
type NoProcesses struct{}

// ReapClosed implements Programs.
func (NoProcesses) ReapClosed() {}

// FillStatus implements Programs.
func (NoProcesses) FillStatus(*Status) {}

// Namespaces implements Programs.
func (NoProcesses) Namespaces(*device.Host) []string { return nil }

// Command implements Programs.
func (NoProcesses) Command(int) string { return "" }

// Close implements Programs.
func (NoProcesses) Close() error { return nil }

// Local is the Service of a fabric in this process.
type Local struct {
	// Cluster is the fabric itself, for the layer that serves programs.
	Cluster *cluster.Cluster
	// Reports is nil unless the fabric is sanitized.
	Reports *sanitizer.Log

	// These need the fabric's Loop held.
	programs   Programs
	events     *publisher // nil while nobody subscribes
	captures   map[*localCapture]struct{}
	closed     bool
	lastCauses []cause.Entry // as of Close, since taking the fabric apart makes some more
	cleared    time.Time     // when ClearCauses was last called
}

// Start starts a fabric, and returns when the subnet manager has brought it up.
func Start(ctx context.Context, config Config) (*Local, error) {
	if err := config.Check(); err != nil {
		return nil, err
	}
	c, err := cluster.Start(ctx, config.Description, config.Options)
	if err != nil {
		return nil, err
	}
	return &Local{
		Cluster: c, Reports: config.Reports, programs: NoProcesses{}, captures: map[*localCapture]struct{}{},
	}, nil
}

// SetPrograms names the layer that serves programs. The fabric closes it when it ends.
func (l *Local) SetPrograms(p Programs) {
	l.Cluster.Net.Do(func() { l.programs = p })
}

// do runs a function under the fabric's Loop, unless the fabric has ended.
func (l *Local) do(f func() error) error {
	l.Cluster.Net.Lock()
	defer l.Cluster.Net.Unlock()
	if l.closed {
		return ErrClosed
	}
	l.programs.ReapClosed()
	return f()
}

// query is Local.do for a function that returns a value.
func query[T any](l *Local, f func() (T, error)) (answer T, err error) {
	err = l.do(func() error {
		answer, err = f()
		return err
	})
	return answer, err
}

// Outcome is what is left to say about a fabric when its user has finished.
type Outcome struct {
	// Why has only the last few causes, and no reports.
	Why
	// Misuses are what programs have done wrong, which fails a strict run.
	Misuses []cause.Entry
	// Liberties are what the sanitizer has done that can break a wrong program without a report.
	Liberties []string
}

// Outcome returns the outcome after a time, with a number of causes that are chosen for their variety.
func (l *Local) Outcome(since time.Time, causes int) Outcome {
	net := l.Cluster.Net
	net.Lock()
	defer net.Unlock()
	if !l.closed {
		l.programs.ReapClosed()
		net.Settle()
	}
	recent := cause.After(net.Causes.Entries(), since)
	return Outcome{
		Why:       Why{Causes: cause.Varied(recent, causes), Waits: net.Causes.Waits()},
		Misuses:   cause.After(net.Causes.Misuses(), since),
		Liberties: l.Cluster.Sanitizer.Liberties(),
	}
}

// Close ends the fabric, its captures and its subscriptions, and returns the error of closing its
// Programs. Closing it again does nothing.
func (l *Local) Close() error {
	programs, err := query(l, func() (Programs, error) {
		l.closed = true
		l.lastCauses = l.Cluster.Net.Causes.Entries()
		for c := range l.captures {
			c.removeTap()
		}
		if l.events != nil {
			l.events.close()
		}
		return l.programs, nil
	})
	if errors.Is(err, ErrClosed) {
		return nil
	}
	defer l.Cluster.Close()
	return programs.Close()
}

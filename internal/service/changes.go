package service

// This file has the operations that change a fabric.

import (
	"context"

	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/config/fault"
	"github.com/verbena-ib/verbena/internal/core/ipoib"
	"github.com/verbena-ib/verbena/internal/ib"
)

// change makes a change, and waits until the subnet manager has dealt with it.
func (l *Local) change(f func() error) error {
	if err := l.do(f); err != nil {
		return err
	}
	return l.Cluster.Settled(context.Background())
}

// Apply implements Service.
func (l *Local) Apply(f fault.Fault) error {
	return l.change(func() error { return l.Cluster.Apply(f) })
}

// AddPartition implements Service.
func (l *Local) AddPartition(p cluster.Partition) error {
	return l.change(func() error { return l.Cluster.AddPartition(p) })
}

// RemovePartition implements Service.
func (l *Local) RemovePartition(name string, places []string) error {
	return l.change(func() error { return l.Cluster.RemovePartition(name, places) })
}

// AddInterface implements Service.
func (l *Local) AddInterface(place string, config ipoib.Config) error {
	return l.change(func() error {
		parent, err := l.Cluster.ParentInterface(place)
		if err != nil {
			return err
		}
		_, err = parent.AddChild(config)
		return err
	})
}

// RemoveInterface implements Service.
func (l *Local) RemoveInterface(place string, key ib.PKey) error {
	return l.change(func() error {
		parent, err := l.Cluster.ParentInterface(place)
		if err != nil {
			return err
		}
		return parent.RemoveChild(key)
	})
}

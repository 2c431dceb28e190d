// Package service is everything that can be asked of a running fabric, and the stream of its
// events. The command line and the Go library's Fabric are thin clients of it.
//
// [Service] lists the operations. [Local] carries them out on a fabric in this process. [Client]
// sends them to another process, where [Serve] hands them to that one's Local.
//
// A place is HOST, HOST/ADAPTER, HOST/ADAPTER/PORT, SWITCH, SWITCH/PORT, a GUID, a LID, or a list
// of those. All methods do their own locking.
package service

import (
	"context"
	"io"
	"iter"
	"time"

	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/config/diff"
	"github.com/verbena-ib/verbena/internal/config/fault"
	"github.com/verbena-ib/verbena/internal/config/render"
	"github.com/verbena-ib/verbena/internal/core/ipoib"
	"github.com/verbena-ib/verbena/internal/ib"
)

// Service is a running fabric. A method that changes the fabric returns once the built-in subnet
// manager has dealt with the change.
type Service interface {
	// Status returns a summary of the fabric.
	Status() (Status, error)
	// Hosts returns the hosts' names, in the order of the fabric's description.
	Hosts() ([]string, error)
	// FindHost looks a host up by its name, or by the GUID of one of its adapters or ports.
	FindHost(name string) (Host, error)
	// Ports returns the ports at a place or, given none, those of every adapter.
	Ports(place string) ([]Port, error)
	// Problems returns the ports that have any, at a place or, given none, in the whole fabric.
	Problems(place string) ([]Port, error)
	// Details returns all that is known of one port, adapter, host or switch.
	Details(place string) (Details, error)
	// Map returns the nodes, with the switches' levels, and the cables.
	Map() (Map, error)
	// Places returns those that start with a text and have as many parts.
	Places(start string) ([]string, error)
	// Resources returns the objects that each process holds at a place, or anywhere.
	Resources(place string) ([]cluster.ProcessResources, error)
	// Why returns the causes that were recorded after a time, what is waiting now, and the
	// sanitizer's reports.
	Why(since time.Time) (Why, error)
	// ClearCauses forgets the causes so far. What fails a strict or a sanitized run is kept.
	ClearCauses() error
	// Topology returns the fabric as it is now, as a file or a drawing.
	Topology(format render.Format) ([]byte, error)
	// Inventory returns its nodes and cables, to be compared with a plan.
	Inventory() (diff.Inventory, error)
	// Route follows the switches' tables from one place to another, which may also be any LID.
	Route(from, to string) (Route, error)
	// CheckRoutes follows the routes between all InfiniBand ports of adapters.
	CheckRoutes() (cluster.RouteCheck, error)

	// Apply injects a fault, or undoes one.
	Apply(f fault.Fault) error
	// Recable adds, removes or moves a host, a switch or a cable. A change that it refuses changes nothing.
	Recable(change cluster.Change) error
	// Faults returns the faults in force, each with the fault that undoes it.
	Faults() ([]cluster.FaultInForce, error)

	// Partitions returns the partitions, the default one first.
	Partitions() ([]cluster.Partition, error)
	// AddPartition makes a partition, or adds members to the one of that name and P_Key.
	AddPartition(p cluster.Partition) error
	// RemovePartition removes a partition or, given places, only their memberships.
	RemovePartition(name string, places []string) error

	// Interfaces returns the IPoIB interfaces at a place, or anywhere.
	Interfaces(place string) ([]Interface, error)
	// AddInterface gives the one port at a place a child interface.
	AddInterface(place string, config ipoib.Config) error
	// RemoveInterface removes the child interface of a P_Key from the one port at a place.
	RemoveInterface(place string, key ib.PKey) error

	// Capture starts a capture of the packets that pass the ports at a place, or of all packets.
	Capture(place string) (CaptureStream, error)
	// Events subscribes to the fabric's events from now on. The sequence can be read once. It
	// ends with an error when the context or the fabric ends. The subscription lasts until
	// then, or until the reader stops.
	Events(ctx context.Context, filter EventFilter) (iter.Seq2[Event, error], error)
}

// CaptureStream is a running capture, which is read as pcapng. The fabric never waits for its
// reader.
type CaptureStream interface {
	// Read gives io.EOF once the capture has been stopped, and all of it has been read.
	// Close stops the capture, and discards what has not been read.
	io.ReadCloser
	// Stop takes no more packets into the capture.
	Stop()
}

package service

// This file has the protocol between a Client and Serve. Each operation has a connection of its
// own, which carries one request and one response in JSON. The response to a capture is followed
// by pcapng, and the response to a subscription by events in JSON. The client ends either by
// sending a byte, or by closing the connection.
//
// A lasting fabric may be older than the command that asks it, so names are only ever added.

import (
	"time"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/config/diff"
	"github.com/verbena-ib/verbena/internal/config/fault"
	"github.com/verbena-ib/verbena/internal/config/render"
	"github.com/verbena-ib/verbena/internal/core/ipoib"
	"github.com/verbena-ib/verbena/internal/sanitizer"
)

// operation names a method of Service.
type operation string

const (
	opStatus          operation = "status"
	opHosts           operation = "hosts"
	opFindHost        operation = "host"
	opPorts           operation = "stat"
	opProblems        operation = "problems"
	opDetails         operation = "details"
	opMap             operation = "map"
	opPlaces          operation = "places"
	opClearCauses     operation = "clear causes"
	opResources       operation = "objects"
	opWhy             operation = "why"
	opTopology        operation = "topology"
	opRoute           operation = "route"
	opCheckRoutes     operation = "check routes"
	opApply           operation = "fault"
	opFaults          operation = "list faults"
	opInventory       operation = "inventory"
	opRecable         operation = "recable"
	opPartitions      operation = "list partitions"
	opAddPartition    operation = "add partition"
	opRemovePartition operation = "remove partition"
	opInterfaces      operation = "list interfaces"
	opAddInterface    operation = "add interface"
	opRemoveInterface operation = "remove interface"
	opCapture         operation = "capture"
	opEvents          operation = "events"
)

// endOfEvents is the kind of a last object, which says that the fabric has ended and that none of
// its events is missing.
const endOfEvents EventKind = "end"

// maxRequestBytes is the longest request that a fabric reads.
const maxRequestBytes = 1 << 20

// request has an operation and its arguments.
type request struct {
	Op        operation
	Place     string            `json:",omitzero"`
	To        string            `json:",omitzero"`
	Format    render.Format     `json:",omitzero"`
	Since     time.Time         `json:",omitzero"`
	Fault     fault.Settings    `json:",omitzero"`
	Places    []string          `json:",omitzero"`
	Change    cluster.Change    `json:",omitzero"`
	Partition cluster.Partition `json:",omitzero"`
	Interface ipoib.Config      `json:",omitzero"`
	Kinds     []EventKind       `json:",omitzero"`
}

// response has an error, or the results of its request's operation.
type response struct {
	Error      string                     `json:",omitzero"`
	Status     Status                     `json:",omitzero"`
	Hosts      []string                   `json:",omitzero"`
	Host       int                        `json:",omitzero"`
	Namespaces []string                   `json:",omitzero"`
	Ports      []Port                     `json:",omitzero"`
	Details    Details                    `json:",omitzero"`
	Map        Map                        `json:",omitzero"`
	Resources  []cluster.ProcessResources `json:"Holdings,omitzero"`
	Causes     []cause.Entry              `json:",omitzero"`
	Waits      []cause.Wait               `json:",omitzero"`
	Reports    []sanitizer.Report         `json:",omitzero"`
	Cleared    time.Time                  `json:",omitzero"`
	Places     []string                   `json:",omitzero"`
	Route      Route                      `json:",omitzero"`
	RouteCheck cluster.RouteCheck         `json:",omitzero"`
	Text       []byte                     `json:",omitzero"`
	Faults     []cluster.FaultInForce     `json:",omitzero"`
	Inventory  diff.Inventory             `json:",omitzero"`
	Partitions []cluster.Partition        `json:",omitzero"`
	Interfaces []Interface                `json:",omitzero"`
}

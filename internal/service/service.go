// Package service is how Verbena's commands talk to a running fabric: one
// request and one response, in JSON, on a private stream.
package service

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"time"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/config/fault"
	"github.com/verbena-ib/verbena/internal/config/render"
	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/core/ipoib"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
)

// Op is what a request asks for.
type Op string

// The requests.
const (
	FindHost Op = "host"
	Stat     Op = "stat"
	Why      Op = "why"
	Status   Op = "status"
	Topology Op = "topology"
	Objects  Op = "objects"
	Capture  Op = "capture"
	Apply    Op = "fault"

	AddPartition    Op = "add partition"
	RemovePartition Op = "remove partition"
	ListPartitions  Op = "list partitions"
	AddInterface    Op = "add interface"
	RemoveInterface Op = "remove interface"
	ListInterfaces  Op = "list interfaces"
)

func (op Op) changes() bool {
	return op == Apply || op == AddPartition || op == RemovePartition || op == AddInterface
}

// Request is a question to a fabric.
type Request struct {
	Op        Op
	Place     string
	Format    render.Format
	Since     time.Time // of causes
	Fault     fault.Settings
	Places    []string
	Partition cluster.Partition
	Interface ipoib.Config
}

// Response has the field that its request asked for.
type Response struct {
	Error      string `json:",omitempty"`
	Host       int
	Ports      []Port
	Causes     []cause.Entry
	Waits      []cause.Wait
	Status     FabricStatus
	Text       []byte
	Namespaces []string // of the host
	Partitions []cluster.Partition
	Interfaces []Interface
	Holdings   []cluster.ProcessResources
}

// Port is a line of `verbena stat`.
type Port struct {
	Place    string  `json:"place"`
	NodeGUID ib.GUID `json:"node_guid"`
	PortGUID ib.GUID `json:"port_guid"`
	LID      ib.LID  `json:"lid"`
	SMLID    ib.LID  `json:"sm_lid"`
	State    string  `json:"state"`
	Physical string  `json:"physical_state"`
	Rate     string  `json:"rate"`
	Gbps     float64 `json:"gbps"`
	Peer     string  `json:"peer"` // the place of the cable's other end, if any
	// Present is false for an adapter that is disabled, and for a switch that is down.
	Present  bool       `json:"present"`
	Sent     uint64     `json:"sent_bytes"`
	Received uint64     `json:"received_bytes"`
	IPv4     netip.Addr `json:"ipv4"`
	IPv6     netip.Addr `json:"ipv6"`
}

// FabricStatus is what `verbena doctor` says of a running fabric.
type FabricStatus struct {
	Direct         bool   `json:"direct"`
	DirectMessages uint64 `json:"direct_messages"`
	// Objects counts what programs hold on all adapters: PDs, regions, queues and so on.
	Objects    int  `json:"objects"`
	PID        int  `json:"pid"`
	Hosts      int  `json:"hosts"`
	Namespaces bool `json:"netns"`
}

// Ask sends a request and returns its response.
func Ask(conn io.ReadWriter, request Request) (Response, error) {
	response, _, err := exchange(conn, request)
	return response, err
}

// Stream sends a request whose response is followed by bytes, and returns those.
func Stream(conn io.ReadWriter, request Request) (io.Reader, error) {
	_, rest, err := exchange(conn, request)
	return rest, err
}

func exchange(conn io.ReadWriter, request Request) (response Response, rest io.Reader, err error) {
	decoder := json.NewDecoder(conn)
	text, err := json.Marshal(request)
	if err == nil {
		_, err = conn.Write(text)
	}
	if err == nil {
		err = decoder.Decode(&response)
	}
	if err != nil {
		err = fmt.Errorf("the fabric did not answer: %w", err)
	} else if response.Error != "" {
		err = errors.New(response.Error)
	}
	return response, io.MultiReader(decoder.Buffered(), conn), err
}

// errStreamed says that a request has had its response.
var errStreamed = errors.New("the response has been sent")

// Server answers requests about a cluster.
type Server struct {
	Cluster *cluster.Cluster
	// CatchUp has the cluster learn of what programs have closed. It runs under the Loop.
	CatchUp func()
	// Status fills in what the cluster does not know. It runs under the Loop.
	Status func() FabricStatus
	// Namespaces returns the paths of a host's.
	Namespaces func(*device.Host) []string
}

// Serve answers one request once it has taken effect, and closes the stream.
func (s *Server) Serve(conn io.ReadWriteCloser) {
	const maxRequest = 1 << 16
	defer conn.Close()
	var request Request
	var response Response
	err := json.NewDecoder(io.LimitReader(conn, maxRequest)).Decode(&request)
	switch {
	case err != nil:
	case request.Op == Capture:
		if err = s.capture(conn, request.Place); errors.Is(err, errStreamed) {
			return
		}
	case request.Op == Topology:
		response.Text, err = s.render(request.Format)
	default:
		s.Cluster.Net.Do(func() {
			s.CatchUp()
			response, err = s.answer(request)
		})
		if err == nil && request.Op.changes() {
			err = s.Cluster.Settled(context.Background())
		}
	}
	if err != nil {
		response.Error = err.Error()
	}
	_ = json.NewEncoder(conn).Encode(response) // there is no one else to tell
}

// render holds the Loop only to copy the fabric, as drawing a large one takes long.
func (s *Server) render(format render.Format) ([]byte, error) {
	var description *topology.Fabric
	s.Cluster.Net.Do(func() {
		s.CatchUp()
		description = s.Cluster.Describe()
	})
	return render.Fabric(description, format)
}

func (s *Server) answer(request Request) (r Response, err error) {
	switch c := s.Cluster; request.Op {
	case FindHost:
		r.Host, err = c.HostIndex(request.Place)
		r.Namespaces = s.Namespaces(c.Hosts[r.Host])
	case AddPartition:
		err = c.AddPartition(request.Partition)
	case RemovePartition:
		err = c.RemovePartition(request.Partition.Name, request.Places)
	case ListPartitions:
		r.Partitions, err = c.Partitions()
	case AddInterface, RemoveInterface:
		err = s.changeInterface(request)
	case ListInterfaces:
		r.Interfaces, err = s.listInterfaces(request.Place)
	case Stat:
		var ports []*fabric.Port
		ports, err = c.Ports(request.Place)
		for _, p := range ports {
			port := describe(p)
			port.IPv4, port.IPv6 = c.Addresses(p)
			r.Ports = append(r.Ports, port)
		}
	case Why:
		r.Causes = slices.DeleteFunc(c.Net.Causes.Entries(), func(e cause.Entry) bool { return !e.Time.After(request.Since) })
		r.Waits = c.Net.Causes.Waits()
	case Objects:
		r.Holdings, err = c.Resources(request.Place)
	case Apply:
		var f fault.Fault
		if f, err = fault.Parse(request.Fault); err == nil {
			err = c.Apply(f)
		}
	case Status:
		c.Net.RevokeGrants()
		r.Status = s.Status()
		r.Status.Hosts = len(c.Hosts)
		for _, h := range c.Hosts {
			for _, d := range h.Devices() {
				r.Status.Objects += d.Objects()
			}
		}
	default:
		err = fmt.Errorf("this fabric does not know the request %q; it may be of another version", request.Op)
	}
	return r, err
}

func describe(p *fabric.Port) Port {
	end := p.End()
	port := Port{
		Place: p.String(), NodeGUID: p.Node.GUID, PortGUID: end.GUID, LID: end.Settings().LID, SMLID: end.Settings().SMLID,
		State: p.Settings().State.String(), Physical: p.Phys().String(), Rate: p.Rate().String(), Gbps: p.Rate().Gbps(),
	}
	counters := p.Counters()
	port.Present, port.Sent, port.Received = !p.Node.Off(), 4*counters[ib.SentWords], 4*counters[ib.ReceivedWords]
	if peer := p.Peer(); peer != nil {
		port.Peer = peer.String()
	}
	return port
}

package service

// This file has the answers to queries. Their JSON is what the commands print, so fields can be
// added but never changed.

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/config/fault"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/sanitizer"
)

// Status is a summary of a running fabric.
type Status struct {
	// Direct reports whether programs may use the direct path.
	Direct bool `json:"direct"`
	// DirectMessages counts the messages that have taken it.
	DirectMessages uint64 `json:"direct_messages"`
	// Objects counts what programs hold on all adapters: PDs, regions, queues and so on.
	Objects int `json:"objects"`
	// PID is the fabric's own process.
	PID   int `json:"pid"`
	Hosts int `json:"hosts"`
	// Namespaces reports whether each host has a network namespace.
	Namespaces bool `json:"netns"`
	// Sanitize reports whether programs are sanitized.
	Sanitize bool `json:"sanitize"`
}

// Host is what a process needs in order to move to a host.
type Host struct {
	// Index is the host's position among the fabric's hosts.
	Index int
	// Namespaces are the paths of the namespaces to enter, if hosts have their own.
	Namespaces []string
}

// Port is the state of a port. A switch's ports have the GUID and LID of its port 0.
type Port struct {
	Place    string    `json:"place"`
	NodeGUID ib.GUID   `json:"node_guid"`
	PortGUID ib.GUID   `json:"port_guid"`
	LID      ib.LID    `json:"lid"`
	SMLID    ib.LID    `json:"sm_lid"`
	State    PortState `json:"state"`
	Physical string    `json:"physical_state"`
	Rate     string    `json:"rate"`
	Gbps     float64   `json:"gbps"`
	// Peer is the place of the cable's other end, if there is a cable.
	Peer string `json:"peer"`
	// Present is false for an adapter that has been removed, and for a switch that is off.
	Present bool `json:"present"`
	// HostDown says that the adapter is not present because its host has crashed.
	HostDown bool `json:"host_down,omitempty"`
	// Sent and Received are the port's data counters, in bytes.
	Sent     uint64 `json:"sent_bytes"`
	Received uint64 `json:"received_bytes"`
	// Impaired reports whether the port's link has an impairment, and Impairment has its settings.
	Impaired   bool           `json:"impaired"`
	Impairment fault.Settings `json:"impairment,omitempty"`
	// Degraded reports whether the link is up at less than SupportedRate, the best that both ends support.
	Degraded      bool   `json:"degraded"`
	SupportedRate string `json:"supported_rate"`
	// Errors has the error counters that are not 0, by perfquery's names.
	Errors map[string]uint64 `json:"errors,omitempty"`
	// Problems has all that is wrong with the port, in words, and Health the kind of the worst.
	Health   Health   `json:"health,omitempty"`
	Problems []string `json:"problems,omitempty"`
	// IPv4 and IPv6 are the addresses that rdma_cm knows the port by, if it has any.
	IPv4 netip.Addr `json:"ipv4"`
	IPv6 netip.Addr `json:"ipv6"`
	// LinkLayer is InfiniBand or Ethernet. An Ethernet port has no LIDs.
	LinkLayer string `json:"link_layer"`
}

// Condition returns the port's logical state in a word, or "Removed" if it is not present.
func (p Port) Condition() string {
	if !p.Present {
		return "Removed"
	}
	return p.State.String()
}

// PortState is a port's logical state, which JSON has by its name.
type PortState ib.PortState

// String names the state as ibstat does.
func (s PortState) String() string { return ib.PortState(s).String() }

// MarshalText implements encoding.TextMarshaler.
func (s PortState) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *PortState) UnmarshalText(text []byte) error {
	for state := ib.PortDown; state <= ib.PortActive; state++ {
		if state.String() == string(text) {
			*s = PortState(state)
			return nil
		}
	}
	return fmt.Errorf("%q is not a port's state", text)
}

// Interface is the state of an IPoIB interface.
type Interface struct {
	// Place is the interface's port.
	Place     string         `json:"place"`
	Name      string         `json:"name"`
	PKey      ib.PKey        `json:"pkey"`
	Mode      string         `json:"mode"`
	Carrier   bool           `json:"carrier"`
	Addresses []netip.Prefix `json:"addresses"`
}

// Why explains what has gone wrong on a fabric.
type Why struct {
	// Causes are the reasons for refused calls, dropped packets and failed requests, oldest first.
	Causes []cause.Entry
	// Waits are what cannot go on now, the longest wait first.
	Waits []cause.Wait
	// Reports are all that the sanitizer has made, however old, oldest first.
	Reports []sanitizer.Report
	// Cleared is when the causes were last cleared, if they were.
	Cleared time.Time
}

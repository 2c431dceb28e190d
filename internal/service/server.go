package service

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/verbena-ib/verbena/internal/config/fault"
)

// Serve answers the one request on a Client's connection, and closes the connection.
func Serve(s Service, conn io.ReadWriteCloser) {
	defer conn.Close()
	var r request
	limited := &io.LimitedReader{R: conn, N: maxRequestBytes}
	err := json.NewDecoder(limited).Decode(&r)
	switch {
	case err != nil && limited.N == 0:
		respond(conn, response{}, fmt.Errorf("a request may have at most %d bytes", maxRequestBytes))
	case err != nil:
		respond(conn, response{}, err)
	case r.Op == opCapture:
		serveCapture(s, conn, r)
	case r.Op == opEvents:
		serveEvents(s, conn, r)
	default:
		results, err := dispatch(s, r)
		respond(conn, results, err)
	}
}

// respond writes a response with nothing after it, since a stream may follow.
func respond(conn io.Writer, results response, err error) {
	if err != nil {
		results = response{Error: err.Error()}
	}
	text, _ := json.Marshal(results) // all of its fields can be encoded
	_, _ = conn.Write(text)          // there is nobody else to tell
}

// dispatch carries out an operation that has only a response.
func dispatch(s Service, r request) (results response, err error) {
	switch r.Op {
	case opStatus:
		results.Status, err = s.Status()
	case opHosts:
		results.Hosts, err = s.Hosts()
	case opFindHost:
		host, err := s.FindHost(r.Place)
		return response{Host: host.Index, Namespaces: host.Namespaces}, err
	case opPorts:
		results.Ports, err = s.Ports(r.Place)
	case opProblems:
		results.Ports, err = s.Problems(r.Place)
	case opDetails:
		results.Details, err = s.Details(r.Place)
	case opMap:
		results.Map, err = s.Map()
	case opPlaces:
		results.Places, err = s.Places(r.Place)
	case opClearCauses:
		err = s.ClearCauses()
	case opResources:
		results.Resources, err = s.Resources(r.Place)
	case opWhy:
		why, err := s.Why(r.Since)
		return response{Causes: why.Causes, Waits: why.Waits, Reports: why.Reports, Cleared: why.Cleared}, err
	case opTopology:
		results.Text, err = s.Topology(r.Format)
	case opRoute:
		results.Route, err = s.Route(r.Place, r.To)
	case opCheckRoutes:
		results.RouteCheck, err = s.CheckRoutes()
	case opApply:
		f, err := fault.Parse(r.Fault)
		if err != nil {
			return results, err
		}
		return results, s.Apply(f)
	case opFaults:
		results.Faults, err = s.Faults()
	case opInventory:
		results.Inventory, err = s.Inventory()
	case opRecable:
		err = s.Recable(r.Change)
	case opPartitions:
		results.Partitions, err = s.Partitions()
	case opAddPartition:
		err = s.AddPartition(r.Partition)
	case opRemovePartition:
		err = s.RemovePartition(r.Partition.Name, r.Places)
	case opInterfaces:
		results.Interfaces, err = s.Interfaces(r.Place)
	case opAddInterface:
		err = s.AddInterface(r.Place, r.Interface)
	case opRemoveInterface:
		err = s.RemoveInterface(r.Place, r.Interface.PKey)
	default:
		err = fmt.Errorf("this fabric does not know the request %q; it may be of another version", r.Op)
	}
	return results, err
}

// afterClientEnds calls stop once the client has sent a byte, or the connection has been closed.
func afterClientEnds(conn io.Reader, stop func()) {
	go func() {
		_, _ = conn.Read(make([]byte, 1))
		stop()
	}()
}

func serveCapture(s Service, conn io.ReadWriter, r request) {
	packets, err := s.Capture(r.Place)
	respond(conn, response{}, err)
	if err != nil {
		return
	}
	defer packets.Close()
	afterClientEnds(conn, packets.Stop)
	_, _ = io.Copy(conn, packets) // lost packets have their cause in the fabric's log
}

func serveEvents(s Service, conn io.ReadWriter, r request) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	events, err := s.Events(ctx, EventFilter{Kinds: r.Kinds, Place: r.Place})
	respond(conn, response{}, err)
	if err != nil {
		return
	}
	afterClientEnds(conn, cancel)
	encoder := json.NewEncoder(conn)
	for e, err := range events {
		if errors.Is(err, ErrClosed) {
			_ = encoder.Encode(Event{Kind: endOfEvents}) // there is nobody else to tell
		}
		if err != nil || encoder.Encode(e) != nil {
			return
		}
	}
}

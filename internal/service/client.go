package service

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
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

// Client is the Service of a fabric in another process.
type Client struct {
	// Dial opens a connection that the fabric hands to Serve.
	Dial func() (io.ReadWriteCloser, error)
}

// exchange is a request that has had its response.
type exchange struct {
	results response
	conn    io.ReadWriteCloser
	// rest is what follows the response.
	rest io.Reader
}

// begin sends a request and reads its response. Unless it fails, the connection is left open.
func (c Client) begin(r request) (exchange, error) {
	text, err := json.Marshal(r)
	if err != nil {
		return exchange{}, err
	}
	if len(text) > maxRequestBytes {
		return exchange{}, fmt.Errorf("a request may have at most %d bytes", maxRequestBytes)
	}
	conn, err := c.Dial()
	if err != nil {
		return exchange{}, err
	}
	x := exchange{conn: conn}
	if err := x.run(text); err != nil {
		conn.Close()
		return exchange{}, err
	}
	return x, nil
}

func (x *exchange) run(request []byte) error {
	decoder := json.NewDecoder(x.conn)
	_, err := x.conn.Write(request)
	if err == nil {
		err = decoder.Decode(&x.results)
	}
	if err != nil {
		return fmt.Errorf("the fabric did not answer: %w", err)
	}
	if x.results.Error != "" {
		return errors.New(x.results.Error)
	}
	x.rest = io.MultiReader(decoder.Buffered(), x.conn)
	return nil
}

// call carries out an operation that has only a response.
func (c Client) call(r request) (response, error) {
	x, err := c.begin(r)
	if err != nil {
		return response{}, err
	}
	return x.results, x.conn.Close()
}

// change carries out an operation that has no results.
func (c Client) change(r request) error {
	_, err := c.call(r)
	return err
}

// Status implements Service.
func (c Client) Status() (Status, error) {
	results, err := c.call(request{Op: opStatus})
	return results.Status, err
}

// Hosts implements Service.
func (c Client) Hosts() ([]string, error) {
	results, err := c.call(request{Op: opHosts})
	return results.Hosts, err
}

// FindHost implements Service.
func (c Client) FindHost(name string) (Host, error) {
	results, err := c.call(request{Op: opFindHost, Place: name})
	return Host{Index: results.Host, Namespaces: results.Namespaces}, err
}

// Ports implements Service.
func (c Client) Ports(place string) ([]Port, error) {
	results, err := c.call(request{Op: opPorts, Place: place})
	return results.Ports, err
}

// Problems implements Service.
func (c Client) Problems(place string) ([]Port, error) {
	results, err := c.call(request{Op: opProblems, Place: place})
	return results.Ports, err
}

// Details implements Service.
func (c Client) Details(place string) (Details, error) {
	results, err := c.call(request{Op: opDetails, Place: place})
	return results.Details, err
}

// Map implements Service.
func (c Client) Map() (Map, error) {
	results, err := c.call(request{Op: opMap})
	return results.Map, err
}

// Places implements Service.
func (c Client) Places(start string) ([]string, error) {
	results, err := c.call(request{Op: opPlaces, Place: start})
	return results.Places, err
}

// ClearCauses implements Service.
func (c Client) ClearCauses() error { return c.change(request{Op: opClearCauses}) }

// Resources implements Service.
func (c Client) Resources(place string) ([]cluster.ProcessResources, error) {
	results, err := c.call(request{Op: opResources, Place: place})
	return results.Resources, err
}

// Why implements Service.
func (c Client) Why(since time.Time) (Why, error) {
	results, err := c.call(request{Op: opWhy, Since: since})
	return Why{Causes: results.Causes, Waits: results.Waits, Reports: results.Reports, Cleared: results.Cleared}, err
}

// Topology implements Service.
func (c Client) Topology(format render.Format) ([]byte, error) {
	results, err := c.call(request{Op: opTopology, Format: format})
	return results.Text, err
}

// Inventory implements Service.
func (c Client) Inventory() (diff.Inventory, error) {
	results, err := c.call(request{Op: opInventory})
	return results.Inventory, err
}

// Route implements Service.
func (c Client) Route(from, to string) (Route, error) {
	results, err := c.call(request{Op: opRoute, Place: from, To: to})
	return results.Route, err
}

// CheckRoutes implements Service.
func (c Client) CheckRoutes() (cluster.RouteCheck, error) {
	results, err := c.call(request{Op: opCheckRoutes})
	return results.RouteCheck, err
}

// Apply implements Service. The fault must have come from fault.Parse.
func (c Client) Apply(f fault.Fault) error {
	return c.change(request{Op: opApply, Fault: f.Settings})
}

// Recable implements Service.
func (c Client) Recable(change cluster.Change) error {
	return c.change(request{Op: opRecable, Change: change})
}

// Faults implements Service.
func (c Client) Faults() ([]cluster.FaultInForce, error) {
	results, err := c.call(request{Op: opFaults})
	return results.Faults, err
}

// Partitions implements Service.
func (c Client) Partitions() ([]cluster.Partition, error) {
	results, err := c.call(request{Op: opPartitions})
	return results.Partitions, err
}

// AddPartition implements Service.
func (c Client) AddPartition(p cluster.Partition) error {
	return c.change(request{Op: opAddPartition, Partition: p})
}

// RemovePartition implements Service.
func (c Client) RemovePartition(name string, places []string) error {
	return c.change(request{Op: opRemovePartition, Partition: cluster.Partition{Name: name}, Places: places})
}

// Interfaces implements Service.
func (c Client) Interfaces(place string) ([]Interface, error) {
	results, err := c.call(request{Op: opInterfaces, Place: place})
	return results.Interfaces, err
}

// AddInterface implements Service.
func (c Client) AddInterface(place string, config ipoib.Config) error {
	return c.change(request{Op: opAddInterface, Place: place, Interface: config})
}

// RemoveInterface implements Service.
func (c Client) RemoveInterface(place string, key ib.PKey) error {
	return c.change(request{Op: opRemoveInterface, Place: place, Interface: ipoib.Config{PKey: key}})
}

// remoteCapture is the CaptureStream of a fabric in another process.
type remoteCapture struct {
	io.Reader
	conn io.WriteCloser
}

// Stop implements CaptureStream.
func (c remoteCapture) Stop() {
	_, _ = c.conn.Write([]byte{0}) // the fabric may have gone, which stops it too
}

// Close implements CaptureStream.
func (c remoteCapture) Close() error { return c.conn.Close() }

// Capture implements Service.
func (c Client) Capture(place string) (CaptureStream, error) {
	x, err := c.begin(request{Op: opCapture, Place: place})
	if err != nil {
		return nil, err
	}
	return remoteCapture{Reader: x.rest, conn: x.conn}, nil
}

// Events implements Service.
func (c Client) Events(ctx context.Context, filter EventFilter) (iter.Seq2[Event, error], error) {
	x, err := c.begin(request{Op: opEvents, Place: filter.Place, Kinds: filter.Kinds})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	context.AfterFunc(ctx, func() { x.conn.Close() })
	return func(yield func(Event, error) bool) {
		defer cancel()
		decoder := json.NewDecoder(x.rest)
		for {
			e, err := readEvent(ctx, decoder)
			if !yield(e, err) || err != nil {
				return
			}
		}
	}, nil
}

func readEvent(ctx context.Context, decoder *json.Decoder) (e Event, _ error) {
	switch err := decoder.Decode(&e); {
	case err != nil && ctx.Err() != nil:
		return Event{}, ctx.Err()
	case err != nil:
		return Event{}, fmt.Errorf("the fabric has gone before all of its events were read: %w", err)
	case e.Kind == endOfEvents:
		return Event{}, ErrClosed
	}
	return e, nil
}

// Kv is a key-value store whose clients read it with one-sided RDMA reads: after accepting a
// connection, the server does nothing. Both run in this program, on an embedded fabric.
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"log"

	"github.com/verbena-ib/verbena"
	"github.com/verbena-ib/verbena/cm"
	"github.com/verbena-ib/verbena/verbs"
)

// The store is a hash table with linear probing. Each slot is "key=value", padded with zeros.
const (
	slots    = 1024
	slotSize = 64
)

func firstSlot(key string) int { return int(crc32.ChecksumIEEE([]byte(key)) % slots) }

func newTable(values map[string]string) []byte {
	table := make([]byte, slots*slotSize)
	for key, value := range values {
		i := firstSlot(key)
		for table[i*slotSize] != 0 {
			i = (i + 1) % slots
		}
		copy(table[i*slotSize:][:slotSize], key+"="+value)
	}
	return table
}

// end is what each end of a connection needs. Closing its device frees the rest.
type end struct {
	device *verbs.Device
	qp     *verbs.QP
	region *verbs.Region
}

func (e *end) open(host *verbs.Host, adapter string, memory []byte, rights verbs.Access) (err error) {
	e.device, err = host.Open(adapter)
	if err != nil {
		return err
	}
	pd, err := e.device.NewPD()
	if err != nil {
		return err
	}
	cq, err := e.device.NewCQ(0)
	if err != nil {
		return err
	}
	e.region, err = pd.Register(memory, rights)
	if err != nil {
		return err
	}
	e.qp, err = pd.NewQP(verbs.QPConfig{CQ: cq})
	return err
}

func (e *end) close() {
	if e.device != nil {
		e.device.Close()
	}
}

// serve tells one client where the table is, and waits until it has gone.
func serve(ctx context.Context, host *verbs.Host, l *cm.Listener, table []byte) error {
	request, err := l.Next(ctx)
	if err != nil {
		return err
	}
	var server end
	defer server.close()
	if err := server.open(host, request.Adapter(), table, verbs.RemoteRead); err != nil {
		return errors.Join(err, request.Reject(nil))
	}
	location, _ := server.region.Remote().MarshalBinary() // it never fails
	conn, err := request.Accept(ctx, server.qp, location)
	if err != nil {
		return err
	}
	<-conn.Done()
	return conn.Close()
}

// client reads a server's table. Its region has room for one slot.
type client struct {
	end
	table verbs.Remote
}

func (c *client) readSlot(ctx context.Context, i int) ([]byte, error) {
	err := c.qp.PostSend(verbs.Send{
		Op:     verbs.OpRead,
		Spans:  []verbs.Span{c.region.Span(0, slotSize)},
		Remote: c.table.Add(i * slotSize),
	})
	if err != nil {
		return nil, err
	}
	if _, err := c.qp.Config().CQ.Next(ctx); err != nil {
		return nil, err
	}
	return bytes.TrimRight(c.region.Bytes(), "\x00"), nil
}

// get returns a key's value, or "" if it has none.
func (c *client) get(ctx context.Context, key string) (string, error) {
	for i := firstSlot(key); ; i = (i + 1) % slots {
		slot, err := c.readSlot(ctx, i)
		if err != nil || len(slot) == 0 {
			return "", err
		}
		if value, found := bytes.CutPrefix(slot, []byte(key+"=")); found {
			return string(value), nil
		}
	}
}

// printValues connects to a server, and looks keys up.
func printValues(ctx context.Context, host *verbs.Host, address string, keys ...string) error {
	var c client
	defer c.close()
	conn, err := cm.Dial(ctx, host, address, func(adapter string) (*verbs.QP, []byte, error) {
		err := c.open(host, adapter, make([]byte, slotSize), verbs.LocalWrite)
		return c.qp, nil, err
	})
	if err != nil {
		return err
	}
	defer conn.Close()
	// Private data arrives padded with zeros.
	if err := c.table.UnmarshalBinary(conn.PeerData()[:verbs.RemoteSize]); err != nil {
		return err
	}
	for _, key := range keys {
		value, err := c.get(ctx, key)
		if err != nil {
			return err
		}
		fmt.Printf("%s: %q\n", key, value)
	}
	return nil
}

func run(ctx context.Context) error {
	fabric, err := verbena.Start(verbena.Config{})
	if err != nil {
		return err
	}
	l, err := cm.Listen(fabric.Host("node2"), ":7000")
	if err != nil {
		return err
	}
	table := newTable(map[string]string{"EDR": "100 Gb/s", "HDR": "200 Gb/s"})
	served := make(chan error)
	go func() { served <- serve(ctx, fabric.Host("node2"), l, table) }()
	if err := printValues(ctx, fabric.Host("node1"), "node2:7000", "HDR", "EDR", "ADR"); err != nil {
		return err
	}
	return errors.Join(<-served, l.Close(), fabric.Close())
}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

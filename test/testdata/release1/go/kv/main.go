// Kv is a key-value store whose clients read it with one-sided reads: after accepting a
// connection, the server does nothing. Both run here, on an embedded fabric.
package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"log"

	"github.com/verbena-ib/verbena"
	"github.com/verbena-ib/verbena/cm"
	"github.com/verbena-ib/verbena/verbs"
)

// The table is slots of "key=value", padded with zeros. A key that collides takes the next one.
const slots, slotSize = 1024, 64

func home(key string) int { return int(crc32.ChecksumIEEE([]byte(key)) % slots) }

func fill(values map[string]string) []byte {
	table := make([]byte, slots*slotSize)
	for key, value := range values {
		i := home(key)
		for table[i*slotSize] != 0 {
			i = (i + 1) % slots
		}
		copy(table[i*slotSize:][:slotSize], key+"="+value)
	}
	return table
}

// newQP returns a QP on a device of its own, and a region for it.
func newQP(host *verbs.Host, adapter string, memory []byte, rights verbs.Access) (*verbs.QP, *verbs.Region, error) {
	device, err := host.Open(adapter)
	if err != nil {
		return nil, nil, err
	}
	pd, pdErr := device.NewPD()
	cq, cqErr := device.NewCQ(0)
	if err := errors.Join(pdErr, cqErr); err != nil {
		return nil, nil, errors.Join(err, device.Close())
	}
	region, regionErr := pd.Register(memory, rights)
	qp, qpErr := pd.NewQP(verbs.QPConfig{CQ: cq})
	if err := errors.Join(regionErr, qpErr); err != nil {
		return nil, nil, errors.Join(err, device.Close())
	}
	return qp, region, nil
}

// serve tells one client where the table is, and waits until it has gone.
func serve(ctx context.Context, host *verbs.Host, l *cm.Listener, table []byte) error {
	request, err := l.Next(ctx)
	if err != nil {
		return err
	}
	qp, region, err := newQP(host, request.Adapter(), table, verbs.RemoteRead)
	if err != nil {
		return errors.Join(err, request.Reject(nil))
	}
	defer qp.Device().Close()
	where, _ := binary.Append(nil, binary.BigEndian, region.Remote())
	conn, err := request.Accept(ctx, qp, where)
	if err != nil {
		return err
	}
	<-conn.Done()
	return conn.Close()
}

func lookUp(ctx context.Context, host *verbs.Host, address string, keys ...string) error {
	var qp *verbs.QP
	var slot *verbs.Region
	conn, err := cm.Dial(ctx, host, address, func(adapter string) (_ *verbs.QP, _ []byte, err error) {
		qp, slot, err = newQP(host, adapter, make([]byte, slotSize), verbs.LocalWrite)
		return qp, nil, err
	})
	if qp != nil {
		defer qp.Device().Close()
	}
	if err != nil {
		return err
	}
	defer conn.Close()
	var table verbs.Remote
	if _, err := binary.Decode(conn.PeerData(), binary.BigEndian, &table); err != nil {
		return err
	}
	for _, key := range keys {
		for i := home(key); ; i = (i + 1) % slots {
			if err := qp.PostSend(verbs.Send{Op: verbs.OpRead, Spans: []verbs.Span{slot.Span(0, slotSize)}, Remote: table.Add(i * slotSize)}); err != nil {
				return err
			}
			if _, err := qp.Config().CQ.Next(ctx); err != nil {
				return err
			}
			if value, found := bytes.CutPrefix(slot.Bytes(), []byte(key+"=")); found || value[0] == 0 {
				fmt.Printf("%s: %q\n", key, bytes.TrimRight(value, "\x00"))
				break
			}
		}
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
	served := make(chan error)
	go func() {
		served <- serve(ctx, fabric.Host("node2"), l, fill(map[string]string{"EDR": "100 Gb/s", "HDR": "200 Gb/s"}))
	}()
	if err := lookUp(ctx, fabric.Host("node1"), "node2:7000", "HDR", "EDR", "ADR"); err != nil {
		return err
	}
	return errors.Join(<-served, l.Close(), fabric.Close())
}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

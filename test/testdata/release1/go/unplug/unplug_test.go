// Package unplug tests a client that must survive the loss of an adapter.
package unplug

import (
	"context"
	"io"
	"net"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/verbena-ib/verbena"
	"github.com/verbena-ib/verbena/cm"
	"github.com/verbena-ib/verbena/verbs"
)

// client is the code under test. On hardware, its host would be system.Host().
type client struct {
	host *verbs.Host
	conn net.Conn
}

// echo dials again, once, if its connection has broken.
func (c *client) echo(ctx context.Context, text string) (answer []byte, err error) {
	for range 2 {
		if c.conn == nil {
			if c.conn, err = cm.DialStream(ctx, c.host, "node2:7"); err != nil {
				return nil, err
			}
		}
		answer = make([]byte, len(text))
		if _, err = io.WriteString(c.conn, text); err == nil {
			_, err = io.ReadFull(c.conn, answer)
		}
		if err == nil {
			break
		}
		c.conn.Close()
		c.conn = nil
	}
	return answer, err
}

func serve(t *testing.T, host *verbs.Host) {
	listener, err := cm.ListenStream(host, ":7")
	if err != nil {
		t.Fatal(err)
	}
	var running sync.WaitGroup
	t.Cleanup(func() {
		listener.Close()
		running.Wait()
	})
	running.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			running.Go(func() { _, _ = io.Copy(conn, conn) })
			running.Go(func() { // the peer of an adapter that was unplugged hears nothing of it
				<-t.Context().Done()
				conn.Close()
			})
		}
	})
}

func TestTheClientMovesToItsOtherAdapter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fabric := verbena.New(t, verbena.Config{})
		serve(t, fabric.Host("node2"))
		c := &client{host: fabric.Host("node1")}
		for _, text := range []string{"before", "after"} {
			if answer, err := c.echo(t.Context(), text); string(answer) != text {
				t.Fatal(answer, err)
			}
			if err := fabric.Disable("node1/hca0"); err != nil {
				t.Fatal(err)
			}
		}
		c.conn.Close()
	})
}

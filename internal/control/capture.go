package control

import (
	"bytes"
	"encoding/json"
	"io"
	"time"

	"github.com/verbena-ib/verbena/internal/capture"
	"github.com/verbena-ib/verbena/internal/fabric"
)

// maxUnread bounds what a capture keeps for a reader that is slow. Packets beyond it are lost.
const maxUnread = 256 << 20

// capture follows its response with pcapng, until the client sends anything or goes.
func (s *Server) capture(conn io.ReadWriter, place string) error {
	var unread bytes.Buffer
	var c *capture.Capture
	var err error
	net := s.Cluster.Net
	net.Do(func() {
		var ports []*fabric.Port
		if place != "" {
			ports, err = s.Cluster.Ports(place)
		}
		if err == nil {
			c, err = capture.New(&unread, ports)
		}
		if err != nil {
			return
		}
		take := c.Take
		c.Take = func(frame []byte) {
			if unread.Len() < maxUnread {
				take(frame)
			} else {
				net.Causes.Addf("a capture lost a packet, as its reader is too slow")
			}
		}
		net.AddTap(&c.Tap)
	})
	if err != nil {
		return err
	}
	stop, tick := make(chan struct{}), time.NewTicker(20*time.Millisecond)
	defer tick.Stop()
	go func() {
		_, _ = conn.Read(make([]byte, 1))
		close(stop)
	}()
	header, _ := json.Marshal(Response{}) // it has only plain fields
	for data, more := header, true; ; {
		if _, err := conn.Write(data); err != nil || !more {
			net.Do(func() { net.RemoveTap(&c.Tap) })
			return errStreamed
		}
		select {
		case <-stop:
			more = false
		case <-tick.C:
		}
		net.Do(func() {
			_ = c.Flush() // a buffer takes all
			data, unread = unread.Bytes(), bytes.Buffer{}
		})
	}
}

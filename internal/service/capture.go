package service

import (
	"encoding/json"
	"io"

	"github.com/verbena-ib/verbena/internal/hw/capture"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
)

// capture follows its response with pcapng, until the client sends anything or goes.
func (s *Server) capture(conn io.ReadWriteCloser, place string) error {
	net := s.Cluster.Net
	var ports []*fabric.Port
	var err error
	if place != "" {
		net.Do(func() { ports, err = s.Cluster.Ports(place) })
	}
	if err != nil {
		return err
	}
	stream := &captureStream{WriteCloser: conn, started: make(chan struct{})}
	c := capture.New(capture.NewOutput("the output of 'verbena capture'", stream), ports)
	net.Do(func() { net.AddTap(&c.Tap) })

	// The response says that the capture is running, so it comes after the tap.
	response, _ := json.Marshal(Response{}) // it has only plain fields
	_, err = conn.Write(response)
	close(stream.started)
	if err == nil {
		_, _ = conn.Read(make([]byte, 1)) // an error ends it too
	}
	net.Do(func() { net.RemoveTap(&c.Tap) })
	c.Finish() // the client decides when to give up on its own reader
	return errStreamed
}

// captureStream holds a capture back until the response has been written.
type captureStream struct {
	io.WriteCloser
	started chan struct{}
}

func (s *captureStream) Write(b []byte) (int, error) {
	<-s.started
	return s.WriteCloser.Write(b)
}

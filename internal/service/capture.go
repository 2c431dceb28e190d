package service

import (
	"io"
	"syscall"

	"github.com/verbena-ib/verbena/internal/hw/capture"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
)

// localCapture is the CaptureStream of a fabric in this process.
type localCapture struct {
	service *Local
	capture *capture.Capture
	reader  *io.PipeReader
	// ending gets a token when the tap has been removed, or the output has failed.
	ending chan struct{}
	// ended is closed when nothing more will be written.
	ended chan struct{}
}

// pipeOutput is the writing end of a localCapture. Closing it leaves the pipe open, so that the
// reader can then be given the capture's error.
type pipeOutput struct {
	io.Writer
	capture *localCapture
}

func (o pipeOutput) Close() error {
	o.capture.beginEnding()
	return nil
}

// Capture implements Service.
func (l *Local) Capture(place string) (CaptureStream, error) {
	return query(l, func() (CaptureStream, error) {
		ports, err := l.portsOrAll(place)
		if err != nil {
			return nil, err
		}
		reader, writer := io.Pipe()
		c := &localCapture{service: l, reader: reader, ending: make(chan struct{}, 1), ended: make(chan struct{})}
		output := capture.NewOutput("the output of 'verbena capture'", pipeOutput{writer, c})
		c.capture = capture.New(output, ports)
		l.Cluster.Net.AddTap(&c.capture.Tap)
		l.captures[c] = struct{}{}
		go c.finish(writer)
		return c, nil
	})
}

// portsOrAll returns the ports at a place, or nil for the empty place, which is the whole fabric.
func (l *Local) portsOrAll(place string) ([]*fabric.Port, error) {
	if place == "" {
		return nil, nil
	}
	return l.Cluster.Ports(place)
}

// Read implements CaptureStream. It ends with capture.ErrIncomplete if packets were lost.
func (c *localCapture) Read(b []byte) (int, error) { return c.reader.Read(b) }

// Stop implements CaptureStream.
func (c *localCapture) Stop() { c.service.Cluster.Net.Do(c.removeTap) }

// Close implements CaptureStream.
func (c *localCapture) Close() error {
	c.Stop()
	c.reader.CloseWithError(syscall.EPIPE)
	<-c.ended
	return nil
}

// removeTap stops the capture, unless it has been stopped. It needs the Loop held.
func (c *localCapture) removeTap() {
	if _, running := c.service.captures[c]; running {
		delete(c.service.captures, c)
		c.service.Cluster.Net.RemoveTap(&c.capture.Tap)
		c.beginEnding()
	}
}

func (c *localCapture) beginEnding() {
	select {
	case c.ending <- struct{}{}:
	default:
	}
}

// finish waits for the capture to end, and for its reader to take the rest, however long that takes.
func (c *localCapture) finish(writer *io.PipeWriter) {
	defer close(c.ended)
	<-c.ending
	c.Stop()
	c.capture.Finish()
	writer.CloseWithError(c.capture.Close(nil))
}

package cm_test

// The tests here need a whole embedded fabric, or its simulated time. What must be the same on
// both back ends is in internal/testing/conformance.

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/verbena-ib/verbena"
	"github.com/verbena-ib/verbena/cm"
	"github.com/verbena-ib/verbena/verbs"
)

// rig is a fabric in simulated time, where a test that would hang fails at once.
type rig struct {
	*testing.T
	fabric         *verbena.Fabric
	client, server *verbs.Host
}

// run runs a correct program, without the sanitizer and with it.
func run(t *testing.T, c verbena.Config, test func(r *rig)) {
	t.Run("plain", func(t *testing.T) { runOnce(t, c, test) })
	c.Sanitize = true
	t.Run("sanitized", func(t *testing.T) { runOnce(t, c, test) })
}

func runOnce(t *testing.T, c verbena.Config, test func(r *rig)) {
	synctest.Test(t, func(t *testing.T) {
		fabric := verbena.New(t, c)
		test(&rig{T: t, fabric: fabric, client: fabric.Host("node1"), server: fabric.Host("node2")})
	})
}

func (r *rig) want(err, kind error, words string) {
	r.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), words) {
		r.Errorf("got the error %v; want %v with %q", err, kind, words)
	}
}

func errOf[T any](_ T, err error) error { return err }

func (r *rig) closeLater(c io.Closer) { r.Cleanup(func() { check(c.Close()) }) }

func (r *rig) newQP(host *verbs.Host, adapter string, c verbs.QPConfig) *verbs.QP {
	qp, _ := newQP(host, adapter, c)
	r.closeLater(qp.Device())
	return qp
}

func (r *rig) listen(address string) *cm.Listener {
	l := must(cm.Listen(r.server, address))
	r.closeLater(l)
	return l
}

// dialInBackground dials port 7 of node2 with a new RC QP. The channel gives the error.
func (r *rig) dialInBackground() <-chan error {
	qp := r.newQP(r.client, "hca0", verbs.QPConfig{})
	result := make(chan error, 1)
	go func() {
		c, err := cm.Dial(r.Context(), r.client, "node2:7", func(string) (*verbs.QP, []byte, error) {
			return qp, nil, nil
		})
		if err == nil {
			r.closeLater(c)
		}
		result <- err
	}()
	return result
}

func (r *rig) streams() (client, server net.Conn) {
	l := must(cm.ListenStream(r.server, ":7"))
	defer l.Close()
	client = must(cm.DialStream(r.Context(), r.client, "node2:7"))
	server = must(l.Accept())
	r.closeLater(client)
	r.closeLater(server)
	return client, server
}

func TestAddresses(t *testing.T) {
	run(t, verbena.Config{}, func(r *rig) {
		for _, address := range []string{"", "node2", "node2:", "node2:http", "node2:65536", "node2:-1"} {
			r.want(errOf(cm.Listen(r.server, address)), syscall.EINVAL, "HOST:PORT")
		}
		if _, err := cm.Listen(r.server, "nowhere:7"); err == nil || !strings.Contains(err.Error(), `"nowhere"`) {
			r.Errorf("an unknown name gives %v", err)
		}
		r.want(errOf(cm.Listen(r.server, "node1:7")), syscall.EADDRNOTAVAIL, "no port of node2")
		l := r.listen("node2/hca1:0")
		if l.Addr().Port() == 0 || l.Addr().Addr().IsUnspecified() {
			r.Errorf("it listens at %v", l.Addr())
		}
		r.want(errOf(cm.Listen(r.server, l.Addr().String())), syscall.EADDRINUSE, "")
	})
}

func TestDialReturnsTheErrorOfPrepare(t *testing.T) {
	run(t, verbena.Config{}, func(r *rig) {
		prepare := func(string) (*verbs.QP, []byte, error) { return nil, nil, io.ErrNoProgress }
		r.want(errOf(cm.Dial(r.Context(), r.client, "node2:7", prepare)), io.ErrNoProgress, "dial node2:7")
	})
}

func TestAFailedAnswerRejectsTheRequest(t *testing.T) {
	run(t, verbena.Config{}, func(r *rig) {
		l := r.listen(":7")
		for _, c := range []struct {
			qp    *verbs.QP
			data  int
			words string
		}{
			{qp: r.newQP(r.server, "hca1", verbs.QPConfig{}), words: "an RC QP on hca0"},
			{qp: r.newQP(r.server, "hca0", verbs.QPConfig{Transport: verbs.UC}), words: "an RC QP on hca0"},
			{qp: r.newQP(r.server, "hca0", verbs.QPConfig{}), data: cm.MaxAcceptData + 1, words: "room for 196"},
		} {
			dialled := r.dialInBackground()
			request := must(l.Next(r.Context()))
			r.want(errOf(request.Accept(r.Context(), c.qp, make([]byte, c.data))), syscall.EINVAL, c.words)
			r.want(<-dialled, syscall.ECONNREFUSED, "")
		}
		dialled := r.dialInBackground()
		r.want(must(l.Next(r.Context())).Reject(make([]byte, cm.MaxRejectData+1)), syscall.EINVAL, "room for 148")
		r.want(<-dialled, syscall.ECONNREFUSED, "")
	})
}

func TestClosingAListenerRejectsTheRequestsInIt(t *testing.T) {
	run(t, verbena.Config{}, func(r *rig) {
		l := r.listen(":7")
		dialled := r.dialInBackground()
		synctest.Wait()
		check(l.Close())
		r.want(<-dialled, syscall.ECONNREFUSED, "")
	})
}

func TestDialEndsWithItsContext(t *testing.T) {
	run(t, verbena.Config{}, func(r *rig) {
		r.listen(":7") // and never answer
		ctx, cancel := context.WithTimeout(r.Context(), time.Second)
		defer cancel()
		r.want(errOf(cm.DialStream(ctx, r.client, "node2:7")), context.DeadlineExceeded, "")
	})
}

func TestAListenerOnOneAdapterEndsWithIt(t *testing.T) {
	run(t, verbena.Config{}, func(r *rig) {
		l := r.listen("node2/hca1:7")
		check(r.fabric.Disable("node2/hca1"))
		for range 2 {
			r.want(errOf(l.Next(r.Context())), verbs.ErrRemoved, "")
		}
	})
}

func TestAStreamsPeerMustBeAStream(t *testing.T) {
	run(t, verbena.Config{}, func(r *rig) {
		streams := must(cm.ListenStream(r.server, ":7"))
		r.want(<-r.dialInBackground(), syscall.ECONNREFUSED, "")
		check(streams.Close())

		l := r.listen(":7")
		qp := r.newQP(r.server, "hca0", verbs.QPConfig{})
		go func() {
			if c, err := must(l.Next(r.Context())).Accept(r.Context(), qp, nil); err == nil {
				<-c.Done()
				c.Close()
			}
		}()
		r.want(errOf(cm.DialStream(r.Context(), r.client, "node2:7")), syscall.EPROTO, "not a stream")
		synctest.Wait()
	})
}

func TestWhatArrivedBeforeAFailureCanBeRead(t *testing.T) {
	run(t, verbena.Config{}, func(r *rig) {
		client, server := r.streams()
		must(io.WriteString(client, "last words"))
		time.Sleep(time.Second) // of simulated time, since a write may return before it has arrived
		check(r.fabric.Disable("node2/hca0"))
		got, err := io.ReadAll(server)
		r.want(err, verbs.ErrRemoved, "read rdma")
		if string(got) != "last words" {
			r.Errorf("it has read %q", got)
		}
		must(io.WriteString(client, "anyone?"))
		r.want(errOf(client.Read(make([]byte, 1))), verbs.RetriesExceeded, "")
	})
}

func TestAStreamCannotWriteAfterItsEnd(t *testing.T) {
	run(t, verbena.Config{}, func(r *rig) {
		client, _ := r.streams()
		stream := client.(*cm.Stream)
		check(stream.CloseWrite())
		r.want(errOf(stream.Write([]byte("x"))), syscall.EPIPE, "")
		check(stream.Close())
		r.want(stream.CloseWrite(), net.ErrClosed, "")
		r.want(stream.SetDeadline(time.Now()), net.ErrClosed, "")
	})
}

func TestJoinUsesThePortThatIsNamed(t *testing.T) {
	const twoPorts = `
version: 1
hosts:
  - {name: node1, adapters: [{name: hca0, ports: [{}, {}]}]}
  - {name: node2, adapters: [{name: hca0}]}
switches: [{name: leaf}]
cables: [[node1/hca0/1, leaf/1], [node1/hca0/2, leaf/2], [node2/hca0, leaf/3]]
`
	run(t, verbena.Config{Description: twoPorts}, func(r *rig) {
		m := must(cm.Join(r.Context(), r.client, "node1/hca0/2", "239.1.2.3"))
		r.closeLater(m)
		if path := m.Path(); path.Port != 2 || path.GID.String() != "ff12:4001:ffff::f01:203" {
			r.Errorf("the path is %+v", path)
		}
		r.want(errOf(cm.Join(r.Context(), r.client, "node2", "239.1.2.3")), syscall.EADDRNOTAVAIL, "no port of node1")
		check(r.fabric.LinkDown("node2/hca0"))
		r.want(errOf(cm.Join(r.Context(), r.server, "", "239.1.2.3")), syscall.ENETUNREACH, "no active port")
	})
}

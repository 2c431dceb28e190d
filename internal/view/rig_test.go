package view

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/verbena-ib/verbena/internal/config/fault"
	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/service"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const timeout = time.Minute

// rig is a fabric and its view.
type rig struct {
	t      *testing.T
	fabric *service.Local
	server *Server
	client *http.Client
}

// newRig starts a fat tree of hosts with two adapters each, which the view knows by a name.
func newRig(t *testing.T, hosts int, name string) *rig {
	fabric := must(service.Start(t.Context(), service.Config{Description: must(topology.FatTree(hosts, 2))}))
	r := &rig{t: t, fabric: fabric, client: &http.Client{Transport: new(http.Transport), Timeout: timeout}}
	r.server = must(Start(fabric, name, must(net.Listen("tcp", "127.0.0.1:0"))))
	t.Cleanup(func() {
		r.client.CloseIdleConnections()
		r.server.Close()
		ok(t, fabric.Close())
	})
	return r
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func ok(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func (r *rig) inject(do fault.Action, place string) {
	r.t.Helper()
	ok(r.t, r.fabric.Apply(must(fault.Parse(fault.At(do, place)))))
}

// request returns a GET of a path below the page's address or, given a body, a POST.
func (r *rig) request(path, body string) *http.Request {
	method := http.MethodGet
	if body != "" {
		method = http.MethodPost
	}
	return must(http.NewRequestWithContext(r.t.Context(), method, r.server.URL+path, strings.NewReader(body)))
}

func (r *rig) send(request *http.Request) (status int, body string) {
	response := must(r.client.Do(request))
	defer response.Body.Close()
	return response.StatusCode, string(must(io.ReadAll(response.Body)))
}

// ask returns the answer to a request that must succeed.
func ask[T any](r *rig, path, body string) (answer T) {
	r.t.Helper()
	status, text := r.send(r.request(path, body))
	if status != http.StatusOK {
		r.t.Fatalf("%s: status %d: %s", path, status, text)
	}
	ok(r.t, json.Unmarshal([]byte(text), &answer))
	return answer
}

// tab reads the topics as a page does.
type tab struct {
	Topics
	t     *testing.T
	lines *bufio.Reader
}

func (r *rig) openTab() *tab {
	ctx, cancel := context.WithCancel(context.Background())
	response := must(r.client.Do(r.request("api/live", "").WithContext(ctx)))
	r.t.Cleanup(func() {
		cancel()
		response.Body.Close()
	})
	return &tab{t: r.t, lines: bufio.NewReader(response.Body)}
}

// await reads until a condition holds.
func (tab *tab) await(what string, holds func() bool) {
	tab.t.Helper()
	for name := ""; !holds(); {
		line, err := tab.lines.ReadString('\n')
		if err != nil {
			tab.t.Fatalf("waiting for %s: %v; the topics are %+v", what, err, tab.Topics)
		}
		switch field, value, _ := strings.Cut(strings.TrimSpace(line), ": "); {
		case field == "event":
			name = value
		case field == "data" && name != "":
			ok(tab.t, json.Unmarshal([]byte(`{"`+name+`":`+value+`}`), &tab.Topics))
			name = ""
		}
	}
}

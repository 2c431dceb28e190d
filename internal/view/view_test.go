package view

import (
	"bytes"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/config/fault"
	"github.com/verbena-ib/verbena/internal/sanitizer"
	"github.com/verbena-ib/verbena/internal/service"
)

func TestOnlyThePageItselfIsAnswered(t *testing.T) {
	r := newRig(t, 2, "")
	own := must(url.Parse(r.server.URL))
	token := strings.Trim(own.Path, "/")
	tests := []struct {
		name, path, host, origin string
		want                     int
	}{
		{name: "the page", want: http.StatusOK},
		{name: "its own origin", origin: "http://" + own.Host, want: http.StatusOK},
		{name: "a tunnel", host: "localhost:9", origin: "http://localhost:9", want: http.StatusOK},
		{name: "no token", path: "/api/apply-fault", want: http.StatusForbidden},
		{name: "half a token", path: "/" + token[:13] + "/api/apply-fault", want: http.StatusForbidden},
		{name: "a longer token", path: "/" + token + "A/api/apply-fault", want: http.StatusForbidden},
		{name: "a foreign host", host: "example.org:" + own.Port(), want: http.StatusForbidden},
		{name: "a host that starts well", host: "localhost.example.org", want: http.StatusForbidden},
		{name: "a foreign origin", origin: "http://example.org", want: http.StatusForbidden},
		{name: "another port's origin", origin: "http://127.0.0.1:9", want: http.StatusForbidden},
		{name: "a hidden origin", origin: "null", want: http.StatusForbidden},
	}
	for _, test := range tests {
		request := r.request("api/apply-fault", `{"do": "link down", "place": "node1/hca0"}`)
		if test.path != "" {
			request.URL.Path = test.path
		}
		if test.origin != "" {
			request.Header.Set("Origin", test.origin)
		}
		request.Host = test.host
		status, body := r.send(request)
		isCut := len(must(r.fabric.Faults())) > 0
		if status != test.want || isCut != (test.want == http.StatusOK) {
			t.Errorf("%s: status %d, and the link is cut: %t; %s", test.name, status, isCut, body)
		}
		r.inject(fault.LinkUp, "node1/hca0")
	}
}

// elsewhere is a listener that claims to be on every interface.
type elsewhere struct{ net.Listener }

func (elsewhere) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4zero, Port: 80} }

func TestItListensOnlyOnLoopback(t *testing.T) {
	if _, err := Start(nil, "", elsewhere{}); err == nil {
		t.Error("it has started")
	}
}

func TestEachViewHasATokenOfItsOwn(t *testing.T) {
	first := must(url.Parse(newRig(t, 1, "").server.URL)).Path
	second := must(url.Parse(newRig(t, 1, "").server.URL)).Path
	if first == second || len(first) < 26 {
		t.Errorf("the paths are %s and %s", first, second)
	}
}

func TestThePageNamesNoOtherServer(t *testing.T) {
	address := regexp.MustCompile(`https?://[^\s"']+`)
	for _, name := range must(fs.Glob(pageFiles, "page/*")) {
		for _, found := range address.FindAllString(string(must(pageFiles.ReadFile(name))), -1) {
			if found != "http://www.w3.org/2000/svg" { // a namespace
				t.Errorf("%s has %s", name, found)
			}
		}
	}
}

func TestATabFollowsTheFabricToItsEnd(t *testing.T) {
	r := newRig(t, 2, "my lab")
	tab := r.openTab()
	tab.await("the map", func() bool { return len(tab.Map.Links) == 4 && tab.Status.State == Running })

	r.inject(fault.LinkDown, "node2/hca0")
	tab.await("the cut", func() bool { return len(tab.Troubles) == 2 && len(tab.Faults) == 1 })
	if got := tab.Troubles[0]; got.Place != "node2/hca0/1" || got.Health != service.Down {
		t.Errorf("the first trouble is %+v", got)
	}
	if got := tab.Faults[0].Undo.Command; got != "verbena --name 'my lab' link up node2/hca0/1" {
		t.Errorf("the undo is %s", got)
	}

	// Setting a counter makes no event.
	ask[Action](r, "api/apply-fault",
		`{"do": "counter set", "place": "node1/hca0", "counter": "symbol_error", "value": "3"}`)
	tab.await("the errors", func() bool { return tab.Troubles[0].Health == service.Erring })

	ok(t, r.fabric.Recable(cluster.Change{Action: cluster.RemoveHost, Place: "node2"}))
	tab.await("the new map", func() bool { return len(tab.Map.Links) == 2 })

	ok(t, r.fabric.Close())
	tab.await("the end", func() bool { return tab.Status.State == Ended })
	if status, body := r.send(r.request("api/details?place=node1", "")); status != http.StatusServiceUnavailable {
		t.Errorf("details then give status %d: %s", status, body)
	}
}

func TestATabThatDoesNotReadHoldsNothingUp(t *testing.T) {
	r := newRig(t, 2, "")
	r.openTab()
	reader := r.openTab()
	// The causes are far more than the stalled tab's socket takes.
	for i := range 12 {
		text := fmt.Sprint(i, strings.Repeat(".", 1<<20))
		ok(t, r.fabric.ClearCauses())
		r.fabric.Cluster.Net.Do(func() { r.fabric.Cluster.Net.Causes.Addf("%s", text) })
		reader.await("a cause", func() bool { return len(reader.News) == 1 && reader.News[0].Text == text })
	}
	r.inject(fault.LinkDown, "node1/hca0")
	reader.await("the cut", func() bool { return len(reader.Troubles) == 2 })
}

func TestActionsFollowTheStateOfAPlace(t *testing.T) {
	r := newRig(t, 2, "")
	want := func(place string, commands ...string) {
		t.Helper()
		var got []string
		for _, action := range ask[Details](r, "api/details?place="+place, "").Actions {
			got = append(got, strings.TrimPrefix(action.Command, "verbena "))
		}
		if !slices.Equal(got, commands) {
			t.Errorf("%s offers %q, want %q", place, got, commands)
		}
	}
	want("switch1", "link down switch1", "switch down switch1")
	want("switch1/30")
	want("node1", "link down node1", "host down node1", "hca disable node1/hca0", "hca disable node1/hca1")
	r.inject(fault.LinkDown, "node1/hca0")
	r.inject(fault.Disable, "node1/hca0")
	want("node1/hca0/1", "link up node1/hca0/1", "hca enable node1/hca0")
	r.inject(fault.HostDown, "node2")
	want("node2/hca1", "link down node2/hca1", "host up node2")
	r.inject(fault.SwitchDown, "switch1")
	want("switch1", "link down switch1", "link up switch1", "switch up switch1")
}

func TestBadRequestsSayWhy(t *testing.T) {
	r := newRig(t, 2, "")
	tests := []struct{ path, body, want string }{
		{"api/details?place=node9", "", `there is no place "node9"`},
		{"api/details?place=node[1-2]", "", "several places"},
		{"api/details", "", "no place"},
		{"api/route?from=node1", "", "two places"},
		{"api/capture?place=node1&seconds=0", "", "from 1 to 600 seconds"},
		{"api/capture?place=node9&seconds=1", "", "there is no place"},
		{"api/describe-fault", `{"do": "link impair", "place": "node1", "loss": "much"}`, `"much"`},
		{"api/apply-fault", `{"place": "` + strings.Repeat("x", maxFaultBytes) + `"}`, "at most 65536 bytes"},
	}
	for _, test := range tests {
		status, body := r.send(r.request(test.path, test.body))
		if status != http.StatusBadRequest || !strings.Contains(body, test.want) {
			t.Errorf("%s: status %d: %s", test.path, status, body)
		}
	}
}

func TestNewsLeavesOutShortWaitsAndClearedReports(t *testing.T) {
	now := time.Now()
	why := service.Why{
		Causes:  []cause.Entry{{Text: "first"}, {Text: "second"}},
		Waits:   []cause.Wait{{Who: "a", For: "b", Since: now.Add(-time.Minute)}, {Who: "c", For: "d", Since: now}},
		Reports: []sanitizer.Report{{What: "old", Time: now.Add(-time.Hour)}, {Kind: "k", What: "new", Time: now}},
		Cleared: now.Add(-time.Second),
	}
	var got []string
	for _, item := range newsOf(why, now) {
		got = append(got, item.Text)
	}
	if want := []string{"k: new", "a waits for b", "second", "first"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestHistoryAddsUpAPlacesPortsAndForgets(t *testing.T) {
	var h history
	start := time.Now()
	traffic := &service.Traffic{Seconds: 2, Ports: []service.PortTraffic{
		{Place: "leaf1/1", Sent: 10}, {Place: "leaf1/10", Sent: 30, Received: 8}, {Place: "leaf10/1", Sent: 100},
	}}
	h.add(start, traffic)
	now := start.Add(time.Second)
	if got, want := h.at("leaf1", now), []Sample{{Age: 1, Sent: 20, Received: 4}}; !slices.Equal(got, want) {
		t.Errorf("the switch has %v, want %v", got, want)
	}
	if got, want := h.at("leaf1/1", now), []Sample{{Age: 1, Sent: 5}}; !slices.Equal(got, want) {
		t.Errorf("the port has %v, want %v", got, want)
	}
	h.add(now.Add(historySpan), traffic)
	if len(h.intervals) != 1 || h.readings != 3 {
		t.Errorf("after its span, it keeps %d intervals with %d readings", len(h.intervals), h.readings)
	}
}

func FuzzRequest(f *testing.F) {
	f.Add("localhost", "/T/api/x?seconds=5&place=a/b", `{"do": "link impair", "place": "it's", "loss": "1%"}`)
	f.Add("[::1]:80", "/T", `{"do": "fail", "what": "qp"}`)
	f.Add("example.org", "/t/", "null")
	f.Fuzz(func(t *testing.T, host, target, body string) {
		request, err := http.NewRequest(http.MethodPost, "http://localhost"+target, bytes.NewBufferString(body))
		if err != nil {
			return
		}
		request.Host = host
		s := new(Server)
		inside := func(_ http.ResponseWriter, r *http.Request) {
			if !strings.HasPrefix(request.URL.Path, "/T/") {
				t.Errorf("%q has passed without the token", target)
			}
			if action, err := s.describeFault(r); err == nil && !strings.HasPrefix(action.Command, "verbena ") {
				t.Errorf("the command is %q", action.Command)
			}
			_, _ = s.describeCapture(r)
		}
		guard("T", http.HandlerFunc(inside)).ServeHTTP(httptest.NewRecorder(), request)
	})
}

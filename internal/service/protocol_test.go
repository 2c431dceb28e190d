package service

import (
	"bytes"
	"encoding/json"
	"io"
	"strings"
	"testing"
	"testing/synctest"
)

// scripted is a connection whose other end has said all that it will.
type scripted struct {
	io.Reader
	bytes.Buffer
}

func (s *scripted) Read(b []byte) (int, error) { return s.Reader.Read(b) }
func (s *scripted) Close() error               { return nil }

// answer returns a fabric's response to some bytes.
func answer(t *testing.T, s Service, request string) (r response) {
	conn := &scripted{Reader: strings.NewReader(request)}
	Serve(s, conn)
	ok(t, json.NewDecoder(&conn.Buffer).Decode(&r))
	return r
}

func TestBadRequestsGetAnError(t *testing.T) {
	r := newRig(t)
	long := strings.Repeat("x", maxRequestBytes)
	for request, want := range map[string]string{
		`{"Op": "explode"}`:                             "it may be of another version",
		`{"Op": "fault", "Fault": {"do": "link down"}}`: "needs a place",
		`{"Op": `:                   "unexpected EOF",
		`{"Place": "` + long + `"}`: "at most",
	} {
		if got := answer(t, r, request).Error; !strings.Contains(got, want) {
			t.Errorf("%.50s gives %q, want %q", request, got, want)
		}
	}
	_, err := clientOf(r).Ports(long)
	wantError(t, err, "at most")
}

func TestAClientSaysWhenAFabricDoesNotAnswer(t *testing.T) {
	client := Client{Dial: func() (io.ReadWriteCloser, error) { return &scripted{Reader: strings.NewReader("{")}, nil }}
	_, err := client.Status()
	wantError(t, err, "the fabric did not answer")
}

func TestEventsThatAreCutShortEndInAnError(t *testing.T) {
	const cutShort = `{}{"kind": "route", "route": {"switch": "s"}}`
	dial := func() (io.ReadWriteCloser, error) { return &scripted{Reader: strings.NewReader(cutShort)}, nil }
	var last error
	for _, err := range must(Client{Dial: dial}.Events(t.Context(), EventFilter{})) {
		last = err
	}
	wantError(t, last, "before all of its events were read")
}

// FuzzServe checks that any request gets a response, and leaves the fabric answering.
func FuzzServe(f *testing.F) {
	f.Add(`{"Op": "stat", "Place": "node1/hca0"}`)
	f.Add(`{"Op": "fault", "Fault": {"do": "switch down", "place": "switch1"}}`)
	f.Add(`{"Op": "add partition", "Partition": {"name": "p", "pkey": "0x10", "full": ["ALL"]}}`)
	f.Add(`{"Op": "events", "Kinds": ["port"]}`)
	f.Add(`{"Op": "capture"}`)
	f.Add(`{"Op": "recable", "Change": {"Action": "cable move", "Place": "switch1/1", "To": ["switch1/9"]}}`)
	f.Add(`{"Op": "recable", "Change": {"Action": "switch add", "Place": "s", "Rate": {"Width": 4, "Speed": 99}}}`)
	f.Fuzz(func(t *testing.T, request string) {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t)
			answer(t, r, request)
			if got := answer(t, r, `{"Op": "status"}`); got.Status.Hosts != len(must(r.Hosts())) {
				t.Errorf("then the status is %+v", got)
			}
		})
	})
}

// FuzzClient checks that a stream of events ends with an error, whatever the fabric sends.
func FuzzClient(f *testing.F) {
	f.Add(`{}{"kind": "port", "port": {"state": "Active", "node_guid": "0x1"}}`)
	f.Add(`{}{"kind": "traffic", "traffic": {"ports": [{"place": "a/x/1"}]}} {"kind": "lost", "lost": 3}`)
	f.Add(`{"Error": "no"}`)
	f.Fuzz(func(t *testing.T, text string) {
		dial := func() (io.ReadWriteCloser, error) { return &scripted{Reader: strings.NewReader(text)}, nil }
		events, last := Client{Dial: dial}.Events(t.Context(), EventFilter{})
		if last != nil {
			return
		}
		for e, err := range events {
			_ = e.String()
			last = err
		}
		if last == nil {
			t.Error("the events ended without an error")
		}
	})
}

package view

// This file lets the page download a capture.

import (
	"context"
	"fmt"
	"io"
	"mime"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/verbena-ib/verbena/internal/shellword"
)

const longestCapture = 10 * time.Minute

// captureOrder is what the page asks to have captured.
type captureOrder struct {
	place    string
	duration time.Duration
}

func readCaptureOrder(r *http.Request) (captureOrder, error) {
	given := r.FormValue("seconds")
	seconds, err := strconv.ParseUint(given, 10, 16)
	duration := time.Duration(seconds) * time.Second
	if err != nil || duration == 0 || duration > longestCapture {
		return captureOrder{}, fmt.Errorf("a capture takes from 1 to %.0f seconds, not %q",
			longestCapture.Seconds(), given)
	}
	return captureOrder{place: r.FormValue("place"), duration: duration}, nil
}

func (o captureOrder) fileName() string { return strings.ReplaceAll(o.place, "/", "-") + ".pcapng" }

func (s *Server) describeCapture(r *http.Request) (string, error) {
	o, err := readCaptureOrder(r)
	command := onFabric("verbena capture "+shellword.Quote(o.fileName())+" "+shellword.Quote(o.place), s.name)
	return fmt.Sprintf("timeout %.0f %s", o.duration.Seconds(), command), err
}

func (s *Server) serveCapture(w http.ResponseWriter, r *http.Request) {
	o, err := readCaptureOrder(r)
	if err != nil {
		s.refuse(w, err)
		return
	}
	packets, err := s.fabric.Capture(o.place)
	if err != nil {
		s.refuse(w, err)
		return
	}
	defer packets.Close()
	ctx, cancel := context.WithTimeout(r.Context(), o.duration)
	defer cancel()
	context.AfterFunc(ctx, packets.Stop)

	w.Header().Set("Content-Type", "application/x-pcapng")
	disposition := mime.FormatMediaType("attachment", map[string]string{"filename": o.fileName()})
	w.Header().Set("Content-Disposition", disposition)
	_ = http.NewResponseController(w).Flush() // so that the download is seen to start
	_, _ = io.Copy(w, packets)                // lost packets have their cause in the fabric's log
}

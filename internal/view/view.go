// Package view serves a page that shows a running fabric in a browser. It is a client of
// [service.Service], and has no logic of the fabric's.
//
// One watcher follows the fabric's events, and puts the latest value of each topic on a board. Each
// tab gets the values that it lacks, so a slow one skips some and holds nothing up. The page itself is
// in the folder page, where main.js is the start. Start reading at [Start].
package view

import (
	"context"
	"crypto/rand"
	"embed"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/verbena-ib/verbena/internal/service"
)

//go:embed page/*.html page/*.css page/*.js page/*.svg
var pageFiles embed.FS

// Server serves the page of one fabric.
type Server struct {
	// URL is the page's address. It has the token that every request needs.
	URL string

	fabric  service.Service
	name    string
	watcher *watcher
	http    *http.Server
}

// Start serves the page on a listener, which must be on loopback, until Close. name is what
// commands have to give --name to reach the fabric, or empty.
func Start(fabric service.Service, name string, listener net.Listener) (*Server, error) {
	if address, isTCP := listener.Addr().(*net.TCPAddr); !isTCP || !address.IP.IsLoopback() {
		return nil, fmt.Errorf("the view listens only on loopback, not at %v", listener.Addr())
	}
	token := rand.Text()
	s := &Server{URL: fmt.Sprintf("http://%v/%s/", listener.Addr(), token), fabric: fabric, name: name}
	s.watcher = startWatcher(fabric, name)
	s.http = &http.Server{
		Handler:           guard(token, s.routes()),
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       time.Minute,
		ErrorLog:          log.New(io.Discard, "", 0), // standard error is the fabric's programs'
	}
	go func() { _ = s.http.Serve(listener) }() // it retries what can be retried, and ends with Close
	return s, nil
}

func (s *Server) routes() http.Handler {
	page, _ := fs.Sub(pageFiles, "page") // the name is valid
	routes := http.NewServeMux()
	routes.Handle("GET /", http.FileServerFS(page))
	routes.HandleFunc("GET /api/live", s.serveLive)
	routes.HandleFunc("GET /api/capture", s.serveCapture)
	routes.Handle("GET /api/describe-capture", answer(s, s.describeCapture))
	routes.Handle("GET /api/details", answer(s, s.details))
	routes.Handle("GET /api/places", answer(s, s.places))
	routes.Handle("GET /api/route", answer(s, s.route))
	routes.Handle("POST /api/describe-fault", answer(s, s.describeFault))
	routes.Handle("POST /api/apply-fault", answer(s, s.applyFault))
	return routes
}

// Close stops serving. If the fabric has ended, the tabs that are reading are told so first.
func (s *Server) Close() {
	s.watcher.stop()
	ctx, cancel := context.WithTimeout(context.Background(), 300*time.Millisecond)
	defer cancel()
	if s.http.Shutdown(ctx) != nil {
		_ = s.http.Close() // Shutdown has closed the listener
	}
}

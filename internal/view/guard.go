package view

// This file keeps out other users of the machine, and other sites in the user's browser.

import (
	"crypto/subtle"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// contentPolicy lets the page load and ask only its own server, and refuses to turn text into markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; " +
	"connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " +
	"require-trusted-types-for 'script'"

// guard passes on the requests that have the token as their path's first part, without that part.
func guard(token string, next http.Handler) http.Handler {
	inside := http.StripPrefix("/"+token, next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentPolicy)
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Referrer-Policy", "same-origin")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cache-Control", "no-store")

		given, _, hasRest := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
		origin := r.Header.Get("Origin")
		switch {
		case !isLoopbackName(r.Host):
			http.Error(w, "Verbena's view answers only to localhost and 127.0.0.1.", http.StatusForbidden)
		case origin != "" && origin != "http://"+r.Host:
			http.Error(w, "Verbena's view answers only its own page.", http.StatusForbidden)
		case subtle.ConstantTimeCompare([]byte(given), []byte(token)) != 1:
			http.Error(w, "Open the whole address that Verbena has printed, with its token.", http.StatusForbidden)
		case !hasRest:
			http.Redirect(w, r, "/"+token+"/", http.StatusFound)
		default:
			inside.ServeHTTP(w, r)
		}
	})
}

// isLoopbackName reports whether a Host header names this machine. Any port will do, for a tunnel's sake.
func isLoopbackName(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	return slices.Contains([]string{"localhost", "127.0.0.1", "::1"}, strings.ToLower(name))
}

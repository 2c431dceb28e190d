//go:build linux

package main

// This file measures the view, in headless Chromium.

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/verbena-ib/verbena/internal/testing/browser"
)

func viewTargets() []target {
	large := fmt.Sprint("--hosts ", threeLevelHosts, " --hcas 1")
	onLarge := func(name string, measure viewMeasure) *figure {
		name = fmt.Sprintf("%s, %d hosts", name, threeLevelHosts)
		return &figure{name: name, unit: "s", slow: true, measure: withView(large, measure)}
	}
	latency := func(name string, measure viewMeasure) *figure {
		return &figure{name: name, unit: "µs", measure: untilClocked(withView("", measure))}
	}
	viewed := latency("mean of ib_write_lat with the view open", latencyWhileViewed)
	alone := latency("mean of ib_write_lat with a blank tab open", latencyWithBlankTab)
	return []target{
		{of: onLarge("view's map drawn", timeToMap), limit: atMost(3)},
		{of: onLarge("view's fault drawn", timeToFault), limit: atMost(0.5)},
		{of: viewed, over: alone, limit: atMost(1.05)},
	}
}

// lastingFabric is the name of one that the benchmark has started.
type lastingFabric string

// startLasting starts a fabric, and returns what that has printed.
func startLasting(ctx context.Context, flags string) (lastingFabric, []byte, error) {
	f := lastingFabric(fmt.Sprint("bench-view-", os.Getpid()))
	output, err := run(ctx, shell(f.verbena("up "+flags))...)
	return f, output, err
}

// verbena returns the command line of one of the fabric's commands.
func (f lastingFabric) verbena(arguments string) string {
	return fmt.Sprintf("verbena --name %s %s", f, arguments)
}

func (f lastingFabric) stop() error {
	_, err := run(context.Background(), shell(f.verbena("down"))...)
	return err
}

// viewMeasure takes a sample with a tab that has yet to open a fabric's view.
type viewMeasure func(ctx context.Context, f lastingFabric, tab *browser.Tab, url string) (float64, error)

func withView(flags string, measure viewMeasure) measureFunc {
	return func(ctx context.Context) (_ float64, err error) {
		tab, err := browser.Start(ctx)
		if err != nil {
			return 0, err
		}
		defer tab.Close()
		f, output, err := startLasting(ctx, "--view "+flags)
		if err != nil {
			return 0, err
		}
		defer func() { err = errors.Join(err, f.stop()) }()
		return measure(ctx, f, tab, string(regexp.MustCompile(`http://\S+`).Find(output)))
	}
}

// openMap returns when the map has been drawn.
func openMap(tab *browser.Tab, url string) error {
	if err := tab.Do(chromedp.Navigate(url)); err != nil {
		return err
	}
	return tab.Await(`/^[1-9]/.test(document.querySelector("#map").textContent)`)
}

// timeToMap ends when the map has also answered a key, and drawn itself again.
func timeToMap(_ context.Context, _ lastingFabric, tab *browser.Tab, url string) (float64, error) {
	start := time.Now()
	err := errors.Join(openMap(tab, url), tab.Do(chromedp.KeyEvent("m+")), tab.Await("true"))
	return time.Since(start).Seconds(), err
}

// timeToFault starts with the command that cuts a link, and ends when the whole map has been drawn with that.
func timeToFault(ctx context.Context, f lastingFabric, tab *browser.Tab, url string) (float64, error) {
	if err := openMap(tab, url); err != nil {
		return 0, err
	}
	start := time.Now()
	cut := command(ctx, shell(f.verbena("link down switch100/30"))...)
	if err := cut.Start(); err != nil {
		return 0, err
	}
	err := tab.AwaitText("#map", ", 1 with problems")
	seconds := time.Since(start).Seconds()
	return seconds, errors.Join(err, cut.Wait())
}

// latencyWhileViewed has the client's host chosen, so that the page follows its counters and QPs too.
func latencyWhileViewed(ctx context.Context, f lastingFabric, tab *browser.Tab, url string) (float64, error) {
	if err := openMap(tab, url+"#place=node1"); err != nil {
		return 0, err
	}
	return f.meanLatency(ctx)
}

func latencyWithBlankTab(ctx context.Context, f lastingFabric, _ *browser.Tab, _ string) (float64, error) {
	return f.meanLatency(ctx)
}

// meanLatency runs for long enough to meet the page's updates, and takes the mean, which counts every delay.
func (f lastingFabric) meanLatency(ctx context.Context) (float64, error) {
	time.Sleep(4 * time.Second) // a browser that has just started is busy with itself
	const program = "ib_write_lat -F -s 2 -D 3 -f 0 -p $port"
	server := f.verbena("on node2 -- " + program + " -d hca1")
	client := f.verbena("on node1 -- " + program + " -d hca0 localhost")
	return scrape(ctx, "^"+timedLatency.pattern(), serverAndClient(server, client))
}

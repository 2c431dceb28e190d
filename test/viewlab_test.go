//go:build linux && !race

package test

// This file opens the view of a lasting fabric in a browser.

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/verbena-ib/verbena/internal/testing/browser"
)

// lab is a lasting fabric, and a tab with its view.
type lab struct {
	*browser.Tab
	t   *testing.T
	dir string
}

// newLab runs a script that starts the fabric.
func newLab(t *testing.T, start string) *lab {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	t.Cleanup(cancel)
	l := &lab{t: t, dir: scriptCommand(t, "").Dir}
	l.Tab = must(browser.Start(ctx))
	t.Cleanup(func() {
		if err := l.Faults(); err != nil {
			t.Error(err)
		}
		l.Close()
		l.shell("verbena down || :")
	})
	if url := viewAddress(l.shell(start)); url != "" {
		l.open(url)
	}
	return l
}

func viewAddress(output string) string {
	return regexp.MustCompile(`http://127\.0\.0\.1:\d+/\w+/`).FindString(output)
}

func (l *lab) inside(script string) string {
	return fmt.Sprintf("export XDG_RUNTIME_DIR=%s; cd %[1]s\n%s", l.dir, script)
}

func (l *lab) shell(script string) string {
	l.t.Helper()
	return runScriptOK(l.t, l.inside(script))
}

// startView runs a command that serves a view until the test ends, and returns the address that it prints.
func startView(t *testing.T, script string) string {
	t.Helper()
	cmd := scriptCommand(t, script)
	output := must(cmd.StdoutPipe())
	cmd.Stderr = cmd.Stdout
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM) // if it has ended, Wait says how
		if err := cmd.Wait(); err != nil {
			t.Errorf("%s: %v", script, err)
		}
	})
	line, _ := bufio.NewReader(output).ReadString('\n')
	if viewAddress(line) == "" {
		t.Fatalf("%s printed %q", script, line)
	}
	return viewAddress(line)
}

func (l *lab) ok(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatal(err)
	}
}

func (l *lab) open(url string) {
	l.t.Helper()
	l.ok(l.Do(chromedp.Navigate(url)))
	l.see("#state", "Live")
	l.see("#summary", "link")
}

// see waits until an element shows some texts.
func (l *lab) see(selector string, texts ...string) {
	l.t.Helper()
	for _, text := range texts {
		l.ok(l.AwaitText(selector, text))
	}
}

// press clicks on the first element that a selector finds with a text, once there is one.
func (l *lab) press(selector, text string) {
	l.t.Helper()
	element := fmt.Sprintf("[...document.querySelectorAll(%q)].find((e) => e.textContent.includes(%q))", selector, text)
	l.ok(l.Await(element + "?.checkVisibility()"))
	at := must(browser.Evaluate[[2]float64](l.Tab, `((e) => {
		e.scrollIntoView({ block: "center" });
		const box = e.getClientRects()[0];
		return [box.x + box.width / 2, box.y + box.height / 2];
	})(`+element+")"))
	l.ok(l.Do(chromedp.MouseClickXY(at[0], at[1])))
}

func (l *lab) keys(keys string) {
	l.t.Helper()
	l.ok(l.Do(chromedp.KeyEvent(keys)))
}

// fill replaces the text of a field.
func (l *lab) fill(selector, text string) {
	l.t.Helper()
	script := fmt.Sprintf("((e) => (e.focus(), e.select(), true))(document.querySelector(%q))", selector)
	must(browser.Evaluate[bool](l.Tab, script))
	l.keys(kb.Backspace + text)
}

// find searches for a text, and waits until a place is chosen.
func (l *lab) find(text, place string) {
	l.t.Helper()
	l.fill("#query", text+kb.Enter)
	l.ok(l.Await(fmt.Sprintf(`document.querySelector("#facts h2")?.textContent === %q`, place)))
}

// tunnel forwards a port to a view, as ssh would, and can be broken.
type tunnel struct {
	url string

	mu       sync.Mutex
	isBroken bool
	open     []net.Conn
}

func newTunnel(t *testing.T, url string) *tunnel {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	far := strings.Split(url, "/")[2]
	tun := &tunnel{url: strings.Replace(url, far, listener.Addr().String(), 1)}
	t.Cleanup(func() {
		listener.Close()
		tun.setBroken(true)
	})
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			tun.forward(near, far)
		}
	}()
	return tun
}

func (tun *tunnel) forward(near net.Conn, address string) {
	tun.mu.Lock()
	defer tun.mu.Unlock()
	if tun.isBroken {
		near.Close()
		return
	}
	far, err := net.Dial("tcp", address)
	if err != nil {
		near.Close()
		return
	}
	tun.open = append(tun.open, near, far)
	relay := func(to, from net.Conn) {
		defer to.Close()
		_, _ = io.Copy(to, from) // either end may go
	}
	go relay(near, far)
	go relay(far, near)
}

func (tun *tunnel) setBroken(broken bool) {
	tun.mu.Lock()
	defer tun.mu.Unlock()
	tun.isBroken = broken
	for _, conn := range tun.open {
		conn.Close()
	}
	tun.open = nil
}

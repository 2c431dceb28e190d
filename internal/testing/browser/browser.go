// Package browser drives a tab of headless Chromium, for the view's tests and benchmarks.
package browser

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
)

// Tab is the one tab of a browser.
type Tab struct {
	ctx  context.Context
	stop func()

	mu     sync.Mutex
	faults []error
}

// Start starts a browser that can reach only 127.0.0.1. It ends with Close, or with the context.
func Start(ctx context.Context) (*Tab, error) {
	options := slices.Concat(chromedp.DefaultExecAllocatorOptions[:], []chromedp.ExecAllocatorOption{
		chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), // root cannot have one
	})
	ctx, stopBrowser := chromedp.NewExecAllocator(ctx, options...)
	ctx, stopTab := chromedp.NewContext(ctx)
	t := &Tab{ctx: ctx}
	t.stop = func() {
		stopTab()
		stopBrowser()
	}
	if err := t.Resize(1440, 900); err != nil {
		t.stop()
		return nil, fmt.Errorf("start Chromium: %w", err)
	}
	messages := chromedp.Console(ctx)
	go func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			t.note(message)
		}
	}()
	return t, nil
}

// note keeps exceptions, and breaches of the page's security policy.
func (t *Tab) note(message chromedp.ConsoleMessage) {
	if message.Type == chromedp.ConsoleException || message.Source == "security" {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.faults = append(t.faults, fmt.Errorf("%s:%d: %s", message.URL, message.Line+1, message.Text))
	}
}

// Faults returns what has gone wrong in the pages' scripts so far.
func (t *Tab) Faults() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return errors.Join(t.faults...)
}

// Close ends the browser.
func (t *Tab) Close() { t.stop() }

// Do carries out actions, such as chromedp.Navigate and chromedp.KeyEvent.
func (t *Tab) Do(actions ...chromedp.Action[chromedp.Void]) error {
	return chromedp.Do(t.ctx, actions...)
}

// Resize sets the size of the window's inside, in pixels.
func (t *Tab) Resize(width, height int64) error { return t.Do(chromedp.EmulateViewport(width, height)) }

// Scheme is the colours that a user prefers.
type Scheme string

// These are the values of prefers-color-scheme.
const (
	Light Scheme = "light"
	Dark  Scheme = "dark"
)

// Prefer sets the colour scheme.
func (t *Tab) Prefer(scheme Scheme) error {
	features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: string(scheme)}}
	_, err := chromedp.Call(t.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features})
	return err
}

// DownloadTo has downloads saved in a directory.
func (t *Tab) DownloadTo(dir string) error {
	_, err := chromedp.CallBrowser(t.ctx, cdpbrowser.SetDownloadBehavior, cdpbrowser.SetDownloadBehaviorParams{
		Behavior: cdpbrowser.SetDownloadBehaviorBehaviorAllow, DownloadPath: dir,
	})
	return err
}

// Evaluate returns the value of an expression in JavaScript, or what it promises.
func Evaluate[T any](t *Tab, expression string) (T, error) {
	return chromedp.Run(t.ctx, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
}

// patienceMs is how long Await waits.
const patienceMs = 30_000

// Await waits for a frame in which an expression in JavaScript is true, and until that frame has been drawn.
func (t *Tab) Await(condition string) error {
	const script = `(async () => {
		const nextFrame = () => new Promise(requestAnimationFrame);
		for (const start = Date.now(); !(%s); await nextFrame()) {
			if (Date.now() - start > %d) return "the page has:\n" + document.body.innerText;
		}
		await nextFrame();
		return "";
	})()`
	failure, err := Evaluate[string](t, fmt.Sprintf(script, condition, patienceMs))
	if failure != "" {
		err = errors.New(failure)
	}
	if err != nil {
		return errors.Join(fmt.Errorf("waiting for %s: %w", condition, err), t.Faults())
	}
	return nil
}

// AwaitText waits until the element that a selector finds is shown, and contains a text.
func (t *Tab) AwaitText(selector, text string) error {
	element := "document.querySelector(" + strconv.Quote(selector) + ")"
	return t.Await(fmt.Sprintf("%s?.checkVisibility() && %[1]s.textContent.includes(%q)", element, text))
}

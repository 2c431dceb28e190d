package browser

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
)

func TestAScriptsExceptionIsAFault(t *testing.T) {
	if testing.Short() {
		t.Skip("it starts Chromium")
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	tab, err := Start(ctx)
	if err != nil {
		t.Fatal(err)
	}
	defer tab.Close()
	const page = `data:text/html,<p>ready</p><script>throw new Error("broken")</script>`
	if err := tab.Do(chromedp.Navigate(page)); err != nil {
		t.Fatal(err)
	}
	for tab.Faults() == nil {
		if err := tab.AwaitText("p", "ready"); err != nil {
			t.Fatal(err)
		}
	}
	if !strings.Contains(tab.Faults().Error(), "broken") {
		t.Errorf("the faults are %v", tab.Faults())
	}
}

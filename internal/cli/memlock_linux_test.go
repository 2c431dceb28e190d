package cli

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/verbena-ib/verbena/internal/core/device"
)

func TestParseMemlock(t *testing.T) {
	for text, want := range map[string]device.MemoryLimit{
		"0": 0, "4096": 4096, "64K": 64 << 10, "64k": 64 << 10, "8M": 8 << 20, "8MiB": 8 << 20,
		"8 MB": 8 << 20, "1.5G": 3 << 29,
	} {
		if got, err := parseMemlock(text); err != nil || got == nil || *got != want {
			t.Errorf("%q gives %v, %v; want %d", text, got, err, want)
		}
	}
	if got, err := parseMemlock("unlimited"); got != nil || err != nil {
		t.Errorf("unlimited gives %v, %v", got, err)
	}
	for _, text := range []string{"", "-1", "K", "8X", "1,5G", "lots"} {
		if _, err := parseMemlock(text); !strings.Contains(fmt.Sprint(err), fmt.Sprintf("not %q", text)) {
			t.Errorf("%q gives %v", text, err)
		}
	}
}

func FuzzParseMemlock(f *testing.F) {
	for _, text := range []string{"64K", "1.5 GiB", "unlimited", "-1", "1e30", "99999999P"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		limit, err := parseMemlock(text)
		if limit == nil {
			if (err == nil) != (text == "unlimited") {
				t.Errorf("%q gives no limit, and the error %v", text, err)
			}
			return
		}
		if err != nil || *limit > math.MaxInt64 {
			t.Errorf("%q gives %d, %v", text, *limit, err)
		}
	})
}

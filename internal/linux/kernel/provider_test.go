//go:build linux

package kernel

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestProviders(t *testing.T) {
	const provider = "librxe-rdmav34.so"
	for _, c := range []struct {
		name, file, config string
		environment        []string
		complaint          string
	}{
		{name: "whole", file: provider, config: "# rxe\n  driver rxe\n"},
		{name: "by path", file: provider, config: "driver DIR/librxe\n"},
		{name: "by variable", file: provider, environment: []string{"IBV_DRIVERS=mlx5:rxe"}},
		{name: "not named", file: provider, config: "#driver rxe\ndriver siw\n", complaint: "does not load"},
		{name: "other version", file: "librxe-rdmav57.so", config: "driver rxe\n", complaint: "has no rxe provider"},
	} {
		dir := t.TempDir()
		if err := os.Mkdir(dir+"/libibverbs.d", 0o755); err != nil {
			t.Fatal(err)
		}
		for name, text := range map[string]string{
			"libibverbs.so.1":  "\x00DIR/libibverbs.d\x00lib%s-rdmav34.so\x00",
			c.file:             "",
			"libibverbs.d/any": c.config,
		} {
			text = strings.ReplaceAll(text, "DIR", dir)
			if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		_, err := inspect(dir + "/libibverbs.so.1").provider(c.environment)
		asWanted := err == nil
		if c.complaint != "" {
			asWanted = err != nil && strings.Contains(err.Error(), c.complaint)
		}
		if !asWanted {
			t.Errorf("%s: got %v, want %q", c.name, err, c.complaint)
		}
	}
}

func FuzzDriversIn(f *testing.F) {
	f.Add("driver rxe\n# driver siw\n")
	f.Fuzz(func(t *testing.T, text string) {
		for _, name := range driversIn(text) {
			if name == "" || !strings.Contains(text, name) {
				t.Errorf("%q is no name in %q", name, text)
			}
		}
	})
}

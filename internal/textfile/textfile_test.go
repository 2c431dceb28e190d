package textfile

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestNormalize(t *testing.T) {
	for name, c := range map[string]struct{ saved, want string }{
		"empty":                {"", ""},
		"UTF-8":                {"a é\n", "a é\n"},
		"UTF-8 with a mark":    {"\ufeffa é\n", "a é\n"},
		"UTF-16LE with a mark": {"\xff\xfea\x00\xe9\x00", "aé"},
		"UTF-16BE with a mark": {"\xfe\xff\x00a\x00\xe9", "aé"},
		"UTF-16LE":             {"a\x00\xe9\x00", "aé"},
		"UTF-16BE":             {"\x00a\x00\xe9", "aé"},
		"Windows-1252":         {"caf\xe9 \x93x\x94", "café “x”"},
		"line ends":            {"a\r\nb\rc\n", "a\nb\nc\n"},
		"no-break spaces":      {"a\u00a0b", "a b"},
		"colours":              {"\x1b[01;31ma\x1b[0m\n", "a\n"},
		"fences, lines kept":   {"```yaml\r\na\r\n```\r\n", "\na\n\n"},
		"backquotes in a line": {"a ``` b\n", "a ``` b\n"},
		"DOS end of file":      {"a\n\x1a", "a\n"},
	} {
		if got := string(Normalize([]byte(c.saved))); got != c.want {
			t.Errorf("%s: %q became %q, want %q", name, c.saved, got, c.want)
		}
	}
}

func FuzzNormalize(f *testing.F) {
	f.Add([]byte("\xff\xfea\x00\r\x00"))
	f.Add([]byte("```\r\n\x1b[0mcaf\xe9\x1a"))
	f.Fuzz(func(t *testing.T, data []byte) {
		original := bytes.Clone(data)
		if text := Normalize(data); bytes.ContainsRune(text, '\r') {
			t.Errorf("%q became %q, which has a carriage return", original, text)
		}
		if !bytes.Equal(data, original) {
			t.Errorf("the caller's %q was changed to %q", original, data)
		}
	})
}

func TestRead(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	if _, err := Read(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file gave %v", err)
	}
	if _, err := Read(filepath.Dir(path)); err == nil {
		t.Error("a directory gave no error")
	}

	const saved = "a\r\n\xe9"
	if err := os.WriteFile(path, []byte(saved), 0o600); err != nil {
		t.Fatal(err)
	}
	if got, err := Read(path); string(got) != saved || err != nil {
		t.Errorf("read %q, %v; want %q", got, err, saved)
	}

	if err := os.Truncate(path, MaxSize+1); err != nil {
		t.Fatal(err)
	}
	if _, err := Read(path); err == nil || !strings.Contains(err.Error(), "at most 64 MiB") {
		t.Errorf("a file past the limit gave %v", err)
	}
}

func TestErrorHasFileAndLine(t *testing.T) {
	err := &Error{File: "fabric.yaml", Line: 3, Cause: "it is wrong"}
	if got, want := err.Error(), "fabric.yaml:3: it is wrong"; got != want {
		t.Errorf("the error reads %q, want %q", got, want)
	}
}

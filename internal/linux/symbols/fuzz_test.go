//go:build linux

package symbols

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func FuzzLinksToDebugFiles(f *testing.F) {
	f.Add([]byte("calls.debug\x00\x01\x02\x03\x04"))
	f.Add([]byte("\x04\x00\x00\x00\x02\x00\x00\x00\x03\x00\x00\x00GNU\x00\xab\xcd"))
	f.Fuzz(func(t *testing.T, section []byte) {
		id := parseBuildID(section, binary.LittleEndian)
		if id != nil && !bytes.HasPrefix(section[16:], id) {
			t.Errorf("the build id is %x", id)
		}
		name, _, ok := parseDebugLink(section, binary.LittleEndian)
		if ok && (name == "" || strings.ContainsAny(name, "/\x00")) {
			t.Errorf("the link's name is %q", name)
		}
	})
}

func FuzzModule(f *testing.F) {
	for _, flag := range []string{"-gdwarf-4", "-gdwarf-5"} {
		image, err := os.ReadFile(compileCalls(f, flag, "-Wl,-z,noseparate-code"))
		check(f, err)
		f.Add(image)
	}
	empty := f.TempDir()
	f.Fuzz(func(t *testing.T, image []byte) {
		m := readModule(bytes.NewReader(image), debugSearch{root: empty, module: filepath.Join(empty, "m")})
		for offset := uint64(0); offset < 4096; offset += 16 {
			frames := m.frames(offset)
			if len(frames) == 0 {
				t.Fatalf("offset %#x has no frame", offset)
			}
			for _, frame := range frames {
				if frame.Line < 0 || frame.File != "" && frame.Line == 0 {
					t.Errorf("offset %#x has the frame %#v", offset, frame)
				}
			}
		}
	})
}

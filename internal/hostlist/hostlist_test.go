package hostlist

import (
	"slices"
	"strings"
	"testing"
)

func TestExpand(t *testing.T) {
	for list, want := range map[string]string{
		"a":               "a",
		"a,b,a":           "a b a",
		"n[1-3,7],login":  "n1 n2 n3 n7 login",
		"n[9-11]":         "n9 n10 n11",
		"n[08-10]":        "n08 n09 n10",
		"n[099-100]-ib":   "n099-ib n100-ib",
		"r[1-2]n[0,5]":    "r1n0 r1n5 r2n0 r2n5",
		"[1-2]":           "1 2",
		"n[999999999],é1": "n999999999 é1",
	} {
		names, err := Expand(list)
		if got := strings.Join(names, " "); err != nil || got != want {
			t.Errorf("%s: got %q and %v, want %q", list, got, err, want)
		}
	}
}

func TestBadListsAreExplained(t *testing.T) {
	for list, want := range map[string]string{
		"":                         "a name is empty",
		"a,,b":                     "a name is empty",
		"n[1-2":                    "a [ has no ]",
		"n1]":                      "a ] has no [",
		"n[]":                      `"" is not a number`,
		"n[[1]]":                   `"[1" is not a number`,
		"n[a-c]":                   `"a-c" is not a number`,
		"n[1-2-3]":                 "is not a number",
		"n[+1]":                    "is not a number",
		"n[1000000000]":            "up to 9 digits",
		"n[3-1]":                   "runs backwards",
		"n[0-65536]":               "more than 65536 names",
		"n[1-65536],a":             "more than 65536 names",
		"a[1-9999]b[1-9999]":       "more than 65536 names",
		strings.Repeat("a[1]", 99): "",
		strings.Repeat("a", 256):   "more than 255 bytes",
	} {
		_, err := Expand(list)
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", list, err, want)
		}
	}
}

func TestCompress(t *testing.T) {
	for names, want := range map[string]string{
		"":                    "",
		"n1":                  "n1",
		"n1 n2 n3 n7 login":   "n[1-3,7],login",
		"n9 n10 n011 n012":    "n[9-10,011-012]",
		"n2 n1 n1":            "n[2,1,1]",
		"n n1 n2 m3":          "n,n[1-2],m3",
		"n12345678901 r1n1 7": "n12345678901,r1n1,7",
	} {
		if got := Compress(strings.Fields(names)); got != want {
			t.Errorf("%s: got %q, want %q", names, got, want)
		}
	}
}

func FuzzExpand(f *testing.F) {
	f.Add("login,rack[1-2]node[08-11,20]")
	f.Add("n[0-9][99-100],n[")
	f.Fuzz(func(t *testing.T, list string) {
		names, err := Expand(list)
		if err != nil {
			return
		}
		if len(names) == 0 || len(names) > MaxNames {
			t.Fatalf("%d names", len(names))
		}
		for _, name := range names {
			if name == "" || len(name) > MaxNameLength || IsList(name) {
				t.Fatalf("%q is not a name", name)
			}
		}
		short := Compress(names)
		again, err := Expand(short)
		if err != nil || !slices.Equal(again, names) {
			t.Errorf("%q does not expand to the same names: %v", short, err)
		}
	})
}

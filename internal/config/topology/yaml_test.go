package topology

import (
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

// merging uses merge keys in each kind of mapping, and in each form.
const merging = `<<: {version: 1, rate: 4xFDR}
hosts:
  - &host
    name: a
    adapters:
      - &card {name: x, rate: 4xHDR, vendor_id: 7}
      - &dual {<<: *card, name: y, ports: &two 2}
  - {<<: *host, name: b}
  - name: c
    adapters:
      - {name: own, rate: 4xSDR, <<: *dual}
      - <<: &both [{name: early, rate: 4xQDR}, *dual]
      - {<<: *both, name: listed, vendor_id: ~}
      - <<: {<<: {<<: *card, device_id: 1}, device_id: 2}
        ports: [&port {lmc: 2, rate: 1xSDR}, {!!merge <<: *port, lmc: 1}]
switches:
  - &switch {name: s, ports: *two, managed: false}
  - {<<: [], name: t}
  - {<<: [*switch, *card], name: u}
routers:
  - <<: *dual
cables: [[a/x, s/1],
  [b/x, s/2], [c/own/1, t/1]]
partitions:
  - &blue {name: blue, pkey: 1, full: &all [a, b]}
  - {<<: *blue, pkey: 2, limited: *all}
ipoib:
  - &interface {port: a/x, mode: connected}
  - {<<: *interface, pkey: 1}
faults:
  - &fault {do: link down, place: a/x}
  - {<<: *fault, place: b/x}
`

// writtenOut has the library resolve a text's aliases and merge keys.
func writtenOut(text string) []byte {
	var file map[string]any
	if err := yaml.Unmarshal([]byte(text), &file); err != nil {
		panic(err)
	}
	return must(json.MarshalIndent(file, "", " "))
}

func TestMergeKeys(t *testing.T) {
	got := must(Parse("f", []byte(merging)))
	// The library does not take an alias of a list.
	plain := writtenOut(strings.Replace(merging, "<<: *both", "<<: [{rate: 4xQDR}, *dual]", 1))
	if want := must(Parse("f", plain)); !reflect.DeepEqual(got, want) {
		t.Errorf("the fabric is not that of\n%s", plain)
	}
	var adapters []string
	for _, a := range got.Hosts[2].Adapters {
		port := a.Ports[1]
		summary := fmt.Sprint(a.Name, " ", port.Rate, " ", port.LMC, a.Model.Vendor == 7)
		adapters = append(adapters, summary)
	}
	want := []string{
		"own 4xSDR 0 true", "early 4xQDR 0 true", "listed 4xQDR 0 false", "x 1xSDR 1 true",
	}
	if !reflect.DeepEqual(adapters, want) {
		t.Errorf("the adapters are %q, want %q", adapters, want)
	}
}

func TestFaultsOfAliasesHaveTheirLines(t *testing.T) {
	const start = "version: 1\nhosts:\n- name: a\n  adapters:\n  - &card {name: x, guid: 5}\n"
	for rest, want := range map[string]string{
		"  - {<<: *card, name: y}":       "used on line 5 (this comes through an alias from line 5)",
		"  - guid: 6\n    <<: *card":     ":7: a/x is already named on line 5",
		"  - *card":                      ":6: a/x is already named on line 5",
		"- <<: *card":                    `:6: a host has no key "guid"`,
		"  - <<:\n      title: y":        `:7: an adapter has no key "title"`,
		"  - <<: {name: y, name: z}":     `:6: an adapter has the key "name" twice`,
		"  - <<: *card\n    <<: *card":   ":7: a mapping has the merge key << twice",
		"  - <<: card":                   ":6: the merge key << takes a mapping or a list of mappings",
		"  - <<:\n    - *card\n    - []": ":8: the merge key << takes a mapping",
		"  - {<<: , name: y}":            ":6: the merge key << takes a mapping",
		`  - {"<<": *card}`:              `:6: an adapter has no key "<<"`,
		"  # *cart\n  - <<: *cart": ":7: this is not valid YAML: " +
			"the alias *cart has no anchor &cart before it",
		"  - &self\n    <<: *self": ":7: the alias *self is inside the value that it stands for",
		"cables: &all [*all]":      ":6: the alias *all is inside",
	} {
		for _, size := range []int{pieceSize, 10} {
			_, err := parseInPieces([]byte(start+rest), size)
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("with %q in pieces of %d: %v\nwant %s", rest, size, err, want)
			}
		}
	}
}

func TestAliasBombsAreRefused(t *testing.T) {
	const start = "version: 1\nhosts: [{name: a, adapters: [{name: x}]}]\n"
	laughs := start + "cables:\n- &l0 [a, a]\n"
	merges := start + "routers:\n- &m0 {name: r}\n"
	for i := range 100 {
		laughs += fmt.Sprintf("- &l%d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*l%d,", i), 9))
		merges += fmt.Sprintf("- &m%d {name: r%[1]d, <<: [%s]}\n",
			i+1, strings.Repeat(fmt.Sprintf("*m%d,", i), 9))
	}
	repeat := func(entry string) string { return strings.Repeat(entry+",", 10000) }
	members := "partitions: [&p {pkey: 1, full: [" + repeat("a") + "]}," + repeat("*p") + "]"
	keys := "routers: [&m {" + repeat("k: v") + "}, {<<: [" + repeat("*m") + "]}]"
	empties := "routers: [{<<: &l [" + repeat("{}") + "]}," + repeat("{<<: *l}") + "]"
	for text, want := range map[string]string{
		laughs:          "aliases make the file larger than",
		start + members: ":3: from here on, aliases make",
		start + keys:    ":3: from here on, merge keys copy",
		start + empties: ":3: from here on, merge keys copy",
	} {
		if _, err := Parse("f", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.150q: %v\nwant %s", text, err, want)
		}
	}
	if f, err := Parse("f", []byte(merges)); err != nil || len(f.Routers) != 101 {
		t.Errorf("merges of merges, which stay small: %v", err)
	}
}

// deceptive has text that looks like the start of an entry, and is none.
const deceptive = `version: 1
hosts:
- name: a
  adapters:
  - name: x
    description: "one
- name: b [,
  "
# - name: c, [
  - name: y
    description: >-
      - two, ]
- {name: b, adapters: [{name: x, description: three
 - four}]}
switches: [{name: s, description: "}, {name: t}, {"}, # {name: u}, {name: v},
  {name: w},]
...
---
`

func yamlSamples() [][]byte {
	text := must(os.ReadFile(example))
	limits := must(os.ReadFile(exampleLimits))
	return [][]byte{text, limits, []byte(merging), []byte(deceptive), writtenOut(string(text))}
}

func checkPieces(t *testing.T, text []byte, size int) {
	want, wantErr := parseInPieces(text, len(text))
	got, err := parseInPieces(text, size)
	if (err == nil) != (wantErr == nil) || err == nil && !reflect.DeepEqual(got, want) {
		t.Fatalf("in pieces of %d: %v; in one: %v\n%s", size, err, wantErr, text)
	}
}

func TestPiecesReadAsTheWhole(t *testing.T) {
	for _, text := range yamlSamples() {
		must(Parse("f", text))
		for size := 1; size < len(text); size += 1 + size/20 {
			checkPieces(t, text, size)
		}
	}
}

func TestLongListsAreReadInPiecesAndKeepTheirLines(t *testing.T) {
	const hosts = 5000
	for _, style := range []struct{ start, entry, end string }{
		{"version: 1\nhosts:\n", "  - {name: h%d, adapters: [{name: x}]}\n", ""},
		{"version: 1\nhosts:\n", "- {name: h%d, adapters: [{name: x}]}\n", ""},
		{"version: 1\nhosts: [\n", "  {name: h%d, adapters: [{name: x}]},\n", "]"},
		{
			"{\"version\": 1,\n\"hosts\": [\n",
			`{"name": "h%d", "adapters": [{"name": "x"}]},` + "\n",
			"]}",
		},
	} {
		var b strings.Builder
		b.WriteString(style.start)
		for h := range hosts {
			fmt.Fprintf(&b, style.entry, h)
		}
		var d document
		d.read([]byte(b.String()+style.end), pieceSize)
		if d.err != nil || len(d.stores) <= b.Len()/pieceSize {
			t.Errorf("%d bytes of %q make %d pieces: %v", b.Len(), style.entry, len(d.stores), d.err)
		}
		for last, want := range map[string]string{
			fmt.Sprintf(style.entry, 3000):              ":5003: h3000 is already named on line 3003",
			strings.Replace(style.entry, "x", `"\q`, 1): ":5003: this is not valid YAML",
		} {
			_, err := Parse("f", []byte(b.String()+last+style.end))
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("after %q: %v\nwant %s", last, err, want)
			}
		}
	}
}

func FuzzPieces(f *testing.F) {
	for _, text := range yamlSamples() {
		f.Add(text, uint8(20))
	}
	f.Fuzz(func(t *testing.T, text []byte, size uint8) {
		checkPieces(t, text, 1+int(size)+len(text)/1000)
	})
}

func TestAFaultsPlaceCanBeAList(t *testing.T) {
	const file = `version: 1
hosts: [{name: n1, adapters: [{name: x}]}, {name: n2, adapters: [{name: x}]}]
switches: [{name: s, ports: 4}]
faults:
  - {do: counter set, place: "n[1-2],s/[3-4]", counter: link_downed, value: 9}`
	checkMistakes(t, file, []mistake{
		{"n[1-2]", "n[1-3]", `:5: "n3" names no port`},
		{"[3-4]", "[4-5]", `:5: s has no port "5"`},
		{"[3-4]", "[3-", "a [ has no ]"},
	})
	if f, err := Parse("test", []byte(file)); err != nil || f.Faults[0].Value != 9 {
		t.Error(f, err)
	}
}

package levels

import (
	"fmt"
	"strings"
	"testing"
)

// parse reads cables such as "a-X", between switches that are named by one letter. Each letter of withHosts is a host.
func parse(names, withHosts, cables string) []Switch {
	switches := make([]Switch, len(names))
	for i, name := range names {
		switches[i].Hosts = strings.Count(withHosts, string(name))
	}
	for cable := range strings.FieldsSeq(cables) {
		a, b := strings.IndexByte(names, cable[0]), strings.IndexByte(names, cable[2])
		switches[a].Neighbours = append(switches[a].Neighbours, b)
		switches[b].Neighbours = append(switches[b].Neighbours, a)
	}
	return switches
}

func TestLevels(t *testing.T) {
	const (
		twoLevels = "a-X a-Y b-X b-Y c-X c-Y"
		threePods = "a-A a-B b-A b-B c-C c-D d-C d-D e-E e-F f-E f-F A-X C-X E-X B-Y D-Y F-Y"
		twoPods   = "a-A a-B b-A b-B c-C c-D d-C d-D A-X C-X B-Y D-Y"
		podLevels = "[0 0 0 0 0 0 1 1 1 1 1 1 2 2]"
	)
	for what, c := range map[string]struct{ names, withHosts, cables, want string }{
		"a tree":                 {"abcXY", "abc", twoLevels, "[0 0 0 1 1]"},
		"an empty leaf":          {"abcXY", "ab", twoLevels, "[0 0 0 1 1]"},
		"a spine with a host":    {"abcXY", "aaabbbcccX", twoLevels, "[0 0 0 1 1]"},
		"three levels":           {"abcdefABCDEFXY", "abcdef", threePods, podLevels},
		"an empty leaf in a pod": {"abcdefABCDEFXY", "abcde", threePods, podLevels},
		"an empty pod":           {"abcdefABCDEFXY", "abcd", threePods, podLevels},
		"only two pods":          {"abcdABCDXY", "abcd", twoPods, "[0 0 0 0 1 1 1 1 2 2]"},
		"a ring":                 {"abcd", "abcd", "a-b b-c c-d d-a", "[0 0 0 0]"},
		"an island":              {"aXYZ", "a", "a-X Y-Z", "[0 1 0 0]"},
	} {
		if got := Assign(parse(c.names, c.withHosts, c.cables)); fmt.Sprint(got) != c.want {
			t.Errorf("%s: got %v, want %s", what, got, c.want)
		}
	}
}

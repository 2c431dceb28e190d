package shellword

import "testing"

func TestQuote(t *testing.T) {
	for word, want := range map[string]string{
		"node1/hca0": "node1/hca0",
		"":           "''",
		"a b":        "'a b'",
		"a=b":        "'a=b'",
		"~":          "'~'",
		"node[1-4]":  "'node[1-4]'",
		"Bob's $x":   `'Bob'\''s $x'`,
	} {
		if got := Quote(word); got != want {
			t.Errorf("%q is quoted as %s, want %s", word, got, want)
		}
	}
}

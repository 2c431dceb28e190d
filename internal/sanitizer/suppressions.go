package sanitizer

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/verbena-ib/verbena/internal/textfile"
)

// MaxSuppressions is the most rules that a file may have.
const MaxSuppressions = 10000

// anyKind, in a rule, stands for every check.
const anyKind Kind = "*"

// Suppressions are the rules that silence reports of what a program intends.
type Suppressions []suppression

// suppression is one line of a suppressions file: KIND:PATTERN.
type suppression struct {
	kind  Kind
	parts []string // the pattern, split at its stars
}

// LoadSuppressions reads a suppressions file.
func LoadSuppressions(file string) (Suppressions, error) {
	data, err := textfile.Read(file)
	if err != nil {
		return nil, err
	}
	return ParseSuppressions(file, data)
}

// ParseSuppressions parses the contents of a suppressions file. The file's name is for errors.
func ParseSuppressions(file string, data []byte) (Suppressions, error) {
	var all Suppressions
	number := 0
	for line := range strings.Lines(string(textfile.Normalize(data))) {
		number++
		line, _, _ = strings.Cut(line, "#")
		if strings.TrimSpace(line) == "" {
			continue
		}
		rule, err := parseSuppression(line)
		if len(all) == MaxSuppressions {
			err = fmt.Errorf("a file may have at most %d rules", MaxSuppressions)
		}
		if err != nil {
			return nil, &textfile.Error{File: file, Line: number, Cause: err.Error()}
		}
		all = append(all, rule)
	}
	return all, nil
}

func parseSuppression(line string) (suppression, error) {
	name, pattern, _ := strings.Cut(line, ":")
	kind := Kind(strings.ToLower(strings.TrimSpace(name)))
	pattern = strings.TrimSpace(pattern)
	if pattern == "" {
		return suppression{}, errors.New("a rule is CHECK:PATTERN, as in buffer-changed:send_heartbeat")
	}
	known := adviceByKind()
	if _, ok := known[kind]; !ok && kind != anyKind {
		return suppression{}, fmt.Errorf("%.40q is not a check; use * or one of %v",
			name, slices.Sorted(maps.Keys(known)))
	}
	return suppression{kind: kind, parts: strings.Split(pattern, "*")}, nil
}

// Match reports whether a rule silences a report.
func (s Suppressions) Match(r Report) bool {
	names := namesIn(r)
	return slices.ContainsFunc(s, func(rule suppression) bool {
		return (rule.kind == anyKind || rule.kind == r.Kind) && slices.ContainsFunc(names, rule.matches)
	})
}

// namesIn returns all that a pattern is compared with. The empty name is there for a lone star, which
// matches even a report without stacks.
func namesIn(r Report) []string {
	names := []string{""}
	for _, stack := range r.Stacks {
		for _, f := range stack.Frames {
			names = append(names, f.Function)
			if f.Module != "" {
				names = append(names, f.Module, path.Base(f.Module))
			}
			if f.File != "" {
				line := fmt.Sprintf(":%d", f.Line)
				names = append(names, f.File, f.File+line, path.Base(f.File), path.Base(f.File)+line)
			}
		}
	}
	return names
}

// matches reports whether the pattern covers all of a name. A star stands for any text, slashes too.
func (rule suppression) matches(name string) bool {
	rest, ok := strings.CutPrefix(name, rule.parts[0])
	last := len(rule.parts) - 1
	if !ok || last == 0 {
		return ok && rest == ""
	}
	for _, part := range rule.parts[1:last] {
		_, rest, ok = strings.Cut(rest, part)
		if !ok {
			return false
		}
	}
	return strings.HasSuffix(rest, rule.parts[last])
}

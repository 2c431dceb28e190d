package topology

// This file says what is wrong with a file that is in none of the formats. What the YAML reader
// makes of such a file would only mislead.

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
)

// causeNoFormat is the cause if nothing more is known.
const causeNoFormat = `a fabric file starts with "version: 1", unless it is the output of ibnetdiscover ` +
	"or iblinkinfo, a file of ibsim's, a .lst or .db_csv file, or Slurm's topology.conf"

const causeDiscoverCache = "this is the binary file of ibnetdiscover --cache; " +
	"give what 'ibnetdiscover --load-cache FILE' prints of it"

// isDiscoverCache reports whether a file starts with the magic number of libibnetdisc's cache.
func isDiscoverCache(data []byte) bool { return bytes.HasPrefix(data, []byte{0x2b, 0x83, 0xe7, 0x8f}) }

// yamlKey matches a line that shows a file to be meant as YAML.
var yamlKey = regexp.MustCompile(`(?m)(^|[{,])\s*["']?(version|hosts)["']?\s*:`)

func parseYAMLOrExplain(text []byte) (*Fabric, *Error) {
	f, err := parseYAML(text)
	if err == nil || len(bytes.TrimSpace(text)) == 0 || yamlKey.Match(text) {
		return f, err
	}
	if bytes.ContainsRune(text, 0) {
		return nil, &Error{Line: 1, Cause: "this is not text; if it is compressed or an archive, unpack it"}
	}
	number := 0
	for line := range strings.Lines(string(text)) {
		number++
		rest := cursor(line)
		prefix := rest.word()
		for _, format := range formats() {
			if format.hasLine(rest) {
				const cause = "this is a line of %s with %.40q before it; remove that from every line"
				return nil, &Error{Line: number, Cause: fmt.Sprintf(cause, format.name, prefix)}
			}
		}
	}
	return nil, &Error{Line: 1, Cause: causeNoFormat}
}

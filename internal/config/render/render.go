// Package render writes a fabric's description out: as a file that package topology loads again,
// as JSON, or as a picture. Start with Fabric; each format has a file of its own. It has no state and
// needs no lock.
package render

import (
	"bytes"
	"fmt"

	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/ib"
)

// Format names an output format, as the command line does.
type Format string

// The output formats.
const (
	YAML          Format = "yaml"          // Verbena's own fabric file
	IBNetDiscover Format = "ibnetdiscover" // as that program prints a fabric, and ibsim reads one
	Slurm         Format = "slurm"         // topology.conf, for Slurm's topology/tree
	JSON          Format = "json"          // for scripts
	DOT           Format = "dot"           // a graph for Graphviz
	SVG           Format = "svg"           // a picture that needs no other tool
)

// FormatNames returns the names of all formats.
func FormatNames() []string {
	return []string{string(YAML), string(IBNetDiscover), string(Slurm), string(JSON), string(DOT), string(SVG)}
}

// Fabric returns the text of a fabric's description in a format.
func Fabric(f *topology.Fabric, format Format) ([]byte, error) {
	var b bytes.Buffer
	var err error
	switch format {
	case YAML:
		err = writeYAML(&b, f)
	case IBNetDiscover:
		if f.HasLayer(ib.Ethernet) {
			return nil, fmt.Errorf("the format %s cannot describe RoCE adapters; use %s", format, YAML)
		}
		writeDump(&b, f)
	case Slurm:
		err = writeSlurm(&b, f)
	case JSON:
		err = writeJSON(&b, f)
	case DOT:
		writeDOT(&b, f)
	case SVG:
		writeSVG(&b, f)
	default:
		err = fmt.Errorf("there is no format %q; the formats are %s, %s, %s, %s, %s and %s",
			format, YAML, IBNetDiscover, Slurm, JSON, DOT, SVG)
	}
	return b.Bytes(), err
}

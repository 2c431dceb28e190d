// Package render writes fabrics out, as files that load again and as pictures.
package render

import (
	"bytes"
	"fmt"

	"github.com/verbena-ib/verbena/internal/config/topology"
)

// Format is a way to write a fabric.
type Format string

// The formats.
const (
	YAML          Format = "yaml"
	IBNetDiscover Format = "ibnetdiscover"
	DOT           Format = "dot"
	SVG           Format = "svg"
)

// Fabric returns a fabric in a format.
func Fabric(f *topology.Fabric, format Format) ([]byte, error) {
	var b bytes.Buffer
	var err error
	switch format {
	case YAML:
		err = writeYAML(&b, f)
	case IBNetDiscover:
		writeDump(&b, f)
	case DOT:
		writeDOT(&b, f)
	case SVG:
		writeSVG(&b, f)
	default:
		err = fmt.Errorf("there is no format %q; the formats are %s, %s, %s and %s", format, YAML, IBNetDiscover, DOT, SVG)
	}
	return b.Bytes(), err
}

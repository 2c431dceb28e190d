package diff

// This file has the results. Their JSON is what `verbena topology --diff` prints, so fields can be added
// but never changed.

import "fmt"

// Kind says how a part differs.
type Kind string

// The kinds of difference.
const (
	Missing  Kind = "missing"  // only the plan has it
	Extra    Kind = "extra"    // only the fabric has it
	Down     Kind = "down"     // the fabric has it, but the node is off or the link is down
	Replaced Kind = "replaced" // the node of that name has another GUID
	Moved    Kind = "moved"    // one end of the cable is elsewhere
	Rate     Kind = "rate"     // the link runs at another rate
)

// Part is a kind of thing that can differ.
type Part string

// The parts of a fabric. Only an outline has hosts, in place of adapters.
const (
	AdapterPart Part = "adapter"
	HostPart    Part = "host"
	SwitchPart  Part = "switch"
	RouterPart  Part = "router"
	CablePart   Part = "cable"
)

// Difference is one way in which a fabric is not as planned. A node that both have goes by the fabric's name.
type Difference struct {
	Kind Kind `json:"kind"`
	Part Part `json:"part"`
	// Place is the node, or one end of the cable, and Peer its other end. Of a cable that has moved,
	// Place is the end that has stayed.
	Place string `json:"place"`
	Peer  string `json:"peer,omitempty"`
	// Expected and Found are the plan's and the fabric's GUID, other end or rate.
	Expected string `json:"expected,omitempty"`
	Found    string `json:"found,omitempty"`
}

// String returns the difference in one line.
func (d Difference) String() string {
	switch {
	case d.Kind == Replaced:
		return fmt.Sprintf("replaced %s %s: its GUID is %s, not %s", d.Part, d.Place, d.Found, d.Expected)
	case d.Kind == Moved:
		return fmt.Sprintf("moved cable %s: it leads to %s, not %s", d.Place, d.Found, d.Expected)
	case d.Kind == Rate:
		return fmt.Sprintf("rate of cable %s - %s: it is %s, not %s", d.Place, d.Peer, d.Found, d.Expected)
	case d.Part == CablePart:
		return fmt.Sprintf("%s cable %s - %s", d.Kind, d.Place, d.Peer)
	}
	return fmt.Sprintf("%s %s %s", d.Kind, d.Part, d.Place)
}

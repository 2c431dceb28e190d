package verbena

import (
	"github.com/verbena-ib/verbena/internal/config/diff"
	"github.com/verbena-ib/verbena/internal/config/topology"
)

// DifferenceKind says how a part of a fabric differs from a file.
type DifferenceKind string

// The kinds of difference are those of `verbena topology --diff`.
const (
	DiffMissing  = DifferenceKind(diff.Missing)  // only the file has it
	DiffExtra    = DifferenceKind(diff.Extra)    // only the fabric has it
	DiffDown     = DifferenceKind(diff.Down)     // the node is off, or the link is down
	DiffReplaced = DifferenceKind(diff.Replaced) // the node of that name has another GUID
	DiffMoved    = DifferenceKind(diff.Moved)    // one end of the cable is elsewhere
	DiffRate     = DifferenceKind(diff.Rate)     // the link runs at another rate
)

// Difference is one way in which a fabric differs from a file.
type Difference struct {
	Kind DifferenceKind
	// Place is the node, or one end of the cable. Peer is the cable's other end, and empty for a node.
	Place, Peer string
	// Expected and Found are the file's and the fabric's GUID, other end or rate.
	Expected, Found string
	// Text says it all, for people.
	Text string
}

// String returns the difference's Text.
func (d Difference) String() string { return d.Text }

// Diff returns how the fabric differs from the plan or the earlier dump in a fabric file. Nodes are matched
// by GUID where the file gives that, else by name, and else by where they are cabled.
func (f *Fabric) Diff(path string) (all []Difference, err error) {
	plan, err := topology.Load(path)
	if err != nil {
		return nil, err
	}
	inventory, err := f.running().Inventory()
	if err != nil {
		return nil, err
	}
	for _, d := range diff.Compare(diff.InventoryOf(plan), inventory) {
		all = append(all, Difference{
			Kind: DifferenceKind(d.Kind), Place: d.Place, Peer: d.Peer,
			Expected: d.Expected, Found: d.Found, Text: d.String(),
		})
	}
	return all, nil
}

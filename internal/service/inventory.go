package service

import "github.com/verbena-ib/verbena/internal/config/diff"

// Inventory implements Service.
func (l *Local) Inventory() (diff.Inventory, error) {
	return query(l, func() (diff.Inventory, error) { return l.Cluster.Inventory(), nil })
}

// Inventory implements Service.
func (c Client) Inventory() (diff.Inventory, error) {
	results, err := c.call(request{Op: opInventory})
	return results.Inventory, err
}

//go:build linux

package test

import "testing"

// The scenarios are in testdata/scenario/spinlock.c.
func TestSpinLocksExcludeAndYield(t *testing.T) {
	t.Parallel()
	runOnFabric(t, "", "scenario a_spin_lock_has_one_holder")
	runOnFabric(t, "", "scenario a_thread_that_waits_for_a_spin_lock_yields")
}

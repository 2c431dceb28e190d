//go:build linux

package test

import "testing"

func TestCommandsRunOnceUnderSignals(t *testing.T) {
	output, _ := runOnFabric(t, "--strict", "scenario commands_run_once_under_signals")
	wantWords(t, output, "0 of 2000 failed")
}

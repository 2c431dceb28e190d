//go:build linux

package kernel

import "github.com/verbena-ib/verbena/internal/linux/seccomp"

type listings map[int]int

func (k *Kernel) onList(call *seccomp.Call) { call.Continue() }

//go:build linux

package seccomp

import "golang.org/x/sys/unix"

const auditArch = unix.AUDIT_ARCH_AARCH64

// legacySignatures returns nothing: arm64 has only the *at forms of the calls on paths.
func legacySignatures() map[uint32]signature { return nil }

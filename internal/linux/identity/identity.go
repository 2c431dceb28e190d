// Package identity makes what tells one Linux machine from another, for each host of a fabric: its boot
// id, its machine id, and the hosts file by which the others find it. MPI and UCX decide by these
// whether two processes can share memory.
//
// Nothing here needs the fabric's Loop.
package identity

import (
	"crypto/sha256"
	"fmt"
)

// uuid returns a UUID of version 4 that follows from two texts.
func uuid(seed, host string) (id [16]byte) {
	sum := sha256.Sum256([]byte(host + "\x00" + seed))
	copy(id[:], sum[:])
	id[6] = id[6]&0x0f | 0x40 // the version
	id[8] = id[8]&0x3f | 0x80 // the variant
	return id
}

// BootID returns a host's /proc/sys/kernel/random/boot_id, given the machine's. It changes only when the machine
// boots or the host crashes, since programs such as podman take a new one to mean that /run has been emptied.
func BootID(machine, host string, crashes int) string {
	if crashes > 0 {
		machine += fmt.Sprint("crash ", crashes)
	}
	id := uuid("boot "+machine, host)
	return fmt.Sprintf("%x-%x-%x-%x-%x\n", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
}

// MachineID returns a host's /etc/machine-id, given the machine's, which may be empty.
func MachineID(machine, host string) string {
	return fmt.Sprintf("%x\n", uuid("machine "+machine, host))
}

//go:build linux

package kernel

import (
	"fmt"
	"strings"

	"github.com/verbena-ib/verbena/internal/core/device"
)

// RegistryPath is a file, in no directory's listing, that holds the DAT registry (dat.conf) of the
// caller's host. uDAPL reads the registry that DAT_OVERRIDE names.
const RegistryPath = "/dev/infiniband/.dat.conf"

// registry lists each port under each of uDAPL's three ways to connect: by a socket (scm), by
// datagrams (ucm) and by librdmacm (cma). It needs the Loop held.
func (k *Kernel) registry(h *device.Host) string {
	var b strings.Builder
	for _, d := range h.Devices() {
		for _, p := range d.Ports() {
			add := func(way, library, device string) {
				fmt.Fprintf(&b, "%s-%d-%s u2.0 nonthreadsafe default %s.so.2 dapl.2.0 %q \"\"\n",
					d.Name, p.Num, way, library, device)
			}
			add("scm", "libdaploscm", fmt.Sprint(d.Name, " ", p.Num))
			add("ucm", "libdaploucm", fmt.Sprint(d.Name, " ", p.Num))
			if v4, _ := k.Cluster.Addresses(p); v4.IsValid() {
				add("cma", "libdaplofa", v4.String()+" 0")
			}
		}
	}
	return b.String()
}

// Package uplink puts adapters on the machine's own network interfaces, where they speak RoCE v2 through
// ordinary UDP sockets. docs/networks.md is its manual.
//
// Start at [Configure]. netdev_linux.go has a port follow its interface, send_linux.go batches the
// packets that leave, and receive_linux.go joins those that arrive into bursts. Everything but Configure
// and ConfigureWith needs the fabric's Loop held.
package uplink

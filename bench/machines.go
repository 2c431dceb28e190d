//go:build linux

package main

// This file measures RoCE between two machines, which are network namespaces on a veth pair.

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"golang.org/x/net/ipv4"
	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/shellword"
)

const (
	serverAddress = "192.0.2.2"
	// vethMTU has room for RoCE's largest packets.
	vethMTU = 4200
	// streamVariable makes this program the "sender" or the "receiver" of a bare UDP stream.
	streamVariable = "VERBENA_BENCH_STREAM"
)

func machineTargets() []target {
	perftest := func(name, unit, command string, c column) *figure {
		measure := untilClocked(scraper("^"+c.pattern(), verbenaAcrossVeth(command)))
		return &figure{name: name + " across veth", unit: unit, measure: measure}
	}
	write := perftest(withSize("ib_write_bw", bulk), "MiB/s",
		fmt.Sprintf("ib_write_bw -F -N -s %d -n 30000", bulk), averageBandwidth)
	send := perftest(withSize("ib_send_lat", 2), "µs", "ib_send_lat -F -s 2 -n 20000", typicalLatency)
	return []target{
		{of: write, over: bareStream(), limit: atLeast(0.5)},
		{of: send, over: tcpAcrossVeth(), limit: atMost(2)},
	}
}

// verbenaAcrossVeth returns a command that runs a perftest command as a server and as its client, each
// under the Verbena of its machine.
func verbenaAcrossVeth(command string) []string {
	server := "verbena run --interface eth0 -- " + command
	return acrossVeth(server, server+" "+serverAddress)
}

// acrossVeth returns a command that runs a server on one machine and, once that has a socket that listens for TCP
// or is bound to streamPort, its client on another.
func acrossVeth(server, client string) []string {
	script := fmt.Sprintf(`
		unshare -n sleep 1000 >/dev/null 2>&1 &
		far=$!
		trap 'kill $far' EXIT
		until [ "$(readlink /proc/$far/ns/net)" != "$(readlink /proc/self/ns/net)" ]; do sleep 0.01; done
		there() { nsenter -t $far -n "$@"; }
		ip link add eth0 mtu %[1]d type veth peer name eth0 mtu %[1]d netns $far
		ip addr add 192.0.2.1/24 dev eth0
		ip link set eth0 up
		there ip addr add %s/24 dev eth0
		there ip link set eth0 up
		until ip link show eth0 | grep -q 'state UP'; do sleep 0.01; done
		until there ip link show eth0 | grep -q 'state UP'; do sleep 0.01; done
		there %s >/dev/null &
		server=$!
		until { there ss -Hltn; there ss -Hlun sport = %d; } | grep -q .; do sleep 0.01; done
		%s
		wait $server`, vethMTU, serverAddress, server, streamPort, client)
	return append([]string{"unshare", "-Urn"}, shell(script)...)
}

func tcpAcrossVeth() *figure {
	argv := acrossVeth("qperf", "qperf "+serverAddress+" -uu -t 1 -m 2 tcp_lat quit")
	measure := func(ctx context.Context) (float64, error) { return qperfLatency(ctx, argv) }
	return &figure{name: "qperf tcp_lat across veth", unit: "µs", measure: measure}
}

// The bare stream is batched as an uplink's packets are: two messages of 15 datagrams in each call.
const (
	streamPort     = 4792
	streamDatagram = 4096 + 16
	streamMessage  = 15 * streamDatagram
)

// bareStream is the bandwidth at which UDP datagrams arrive, when they are neither checked nor acknowledged.
func bareStream() *figure {
	self, _ := os.Executable() // without it, the command fails
	end := func(role string) string { return "env " + streamVariable + "=" + role + " " + shellword.Quote(self) }
	argv := acrossVeth(end("receiver"), end("sender"))
	return &figure{name: "bare UDP stream across veth", unit: "MiB/s", measure: scraper(`^([\d.]+) MiB/s`, argv)}
}

// runStream is one end of the bare stream. The receiver prints its rate to the standard error.
func runStream(role string) error {
	conn, err := net.ListenUDP("udp4", &net.UDPAddr{Port: streamPort})
	if err != nil {
		return err
	}
	defer conn.Close()
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var optionErr error
	err = raw.Control(func(fd uintptr) {
		optionErr = errors.Join(
			unix.SetsockoptInt(int(fd), unix.SOL_UDP, unix.UDP_SEGMENT, streamDatagram),
			unix.SetsockoptInt(int(fd), unix.SOL_UDP, unix.UDP_GRO, 1))
	})
	if err := errors.Join(err, optionErr, conn.SetReadBuffer(4*mib), conn.SetWriteBuffer(4*mib)); err != nil {
		return err
	}
	if role == "sender" {
		return sendStream(ipv4.NewPacketConn(conn))
	}
	return receiveStream(ipv4.NewPacketConn(conn))
}

func streamMessages(n int) []ipv4.Message {
	messages := make([]ipv4.Message, n)
	for i := range messages {
		messages[i].Buffers = [][]byte{filled(streamMessage)}
		messages[i].Addr = &net.UDPAddr{IP: net.ParseIP(serverAddress), Port: streamPort}
	}
	return messages
}

// streamTime is how long the receiver measures. The sender goes on for longer.
const streamTime = time.Second

func sendStream(conn *ipv4.PacketConn) error {
	messages := streamMessages(2)
	for start := time.Now(); time.Since(start) < streamTime*5/4; {
		if _, err := conn.WriteBatch(messages, 0); err != nil {
			return err
		}
	}
	return nil
}

func receiveStream(conn *ipv4.PacketConn) error {
	messages := streamMessages(16)
	if _, err := conn.ReadBatch(messages, 0); err != nil {
		return err
	}
	received := 0
	start := time.Now()
	for time.Since(start) < streamTime {
		n, err := conn.ReadBatch(messages, 0)
		if err != nil {
			return err
		}
		for _, m := range messages[:n] {
			received += m.N
		}
	}
	_, err := fmt.Fprintf(os.Stderr, "%.1f MiB/s\n", float64(received)/mib/time.Since(start).Seconds())
	return err
}

package service

import (
	"time"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/loop"
)

const trafficInterval = time.Second

// trafficMeter reads every port's data counters once an interval, and publishes the differences.
// It needs the fabric's Loop held.
type trafficMeter struct {
	publisher *publisher
	timer     *loop.Timer
	ports     []meteredPort
	readAt    time.Time
}

// meteredPort is a port and its data counters, as last read.
type meteredPort struct {
	port           *fabric.Port
	sent, received uint64
}

// busyPort is a port that has carried something in an interval.
type busyPort struct {
	port    *fabric.Port
	traffic PortTraffic
}

func startTrafficMeter(p *publisher) *trafficMeter {
	m := &trafficMeter{publisher: p}
	m.listPorts()
	m.read()
	m.timer = p.net.NewTimer(m.publish)
	m.timer.Start(trafficInterval)
	return m
}

// listPorts has the meter follow the ports that the fabric has now. Those that it knows keep their readings.
func (m *trafficMeter) listPorts() {
	known := make(map[*fabric.Port]meteredPort, len(m.ports))
	for _, metered := range m.ports {
		known[metered.port] = metered
	}
	m.ports = nil
	for _, port := range m.publisher.service.Cluster.AllPorts() {
		metered := known[port]
		metered.port = port
		m.ports = append(m.ports, metered)
	}
}

// read returns the ports that have carried something since the last reading.
func (m *trafficMeter) read() (busy []busyPort) {
	m.publisher.net.CountGrants()
	m.readAt = time.Now()
	for i, before := range m.ports {
		now := meteredPort{port: before.port}
		now.sent, now.received = now.port.LifetimeWords()
		m.ports[i] = now
		traffic := PortTraffic{
			Sent:     bytesPerWord * (now.sent - min(now.sent, before.sent)), // a discard takes some back
			Received: bytesPerWord * (now.received - before.received),
		}
		if traffic != (PortTraffic{}) {
			traffic.Place = now.port.String()
			busy = append(busy, busyPort{now.port, traffic})
		}
	}
	return busy
}

func (m *trafficMeter) publish() {
	seconds := time.Since(m.readAt).Seconds()
	busy := m.read()
	for _, s := range m.publisher.subscriptions {
		traffic := &Traffic{Seconds: seconds, Ports: []PortTraffic{}}
		for _, b := range busy {
			if s.coversPort(b.port) {
				traffic.Ports = append(traffic.Ports, b.traffic)
			}
		}
		anyTraffic := len(traffic.Ports) > 0
		if anyTraffic || s.sawTraffic {
			s.put(Event{Kind: TrafficEvent, Time: m.readAt, Traffic: traffic})
		}
		s.sawTraffic = anyTraffic
	}
	m.timer.Start(trafficInterval)
}

package ib

// EventType is the kind of an asynchronous event.
type EventType uint32

// The events.
const (
	EventCQError EventType = iota
	EventQPFatal
	EventQPRequestError
	EventQPAccessError
	EventEstablished
	EventSQDrained
	EventPathMigrated
	EventPathMigrationError
	EventDeviceFatal
	EventPortActive
	EventPortError
	EventLIDChange
	EventPKeyChange
	EventSMChange
	EventSRQError
	EventSRQLimit
	EventLastWQE
	EventReregister
	EventGIDChange
	// EventLinkUp says that a port has come to Initializing. Verbs has no such event.
	EventLinkUp EventType = 1 << 16
)

// EventHandler takes an object's events. It runs in the middle of the engine's work,
// so it must defer any use of the adapter.
type EventHandler func(EventType)

// Raise calls the handler, if there is one.
func (h EventHandler) Raise(e EventType) {
	if h != nil {
		h(e)
	}
}

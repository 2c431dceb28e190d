package ib

// EventType is the kind of an asynchronous event (enum ibv_event_type).
type EventType uint32

// The asynchronous events, with their names after IBV_EVENT_.
const (
	EventCQError            EventType = iota // CQ_ERR: the CQ overran
	EventQPFatal                             // QP_FATAL
	EventQPRequestError                      // QP_REQ_ERR: an invalid request arrived
	EventQPAccessError                       // QP_ACCESS_ERR: a request violated access rights
	EventEstablished                         // COMM_EST: a QP in RTR received its first packet
	EventSQDrained                           // SQ_DRAINED
	EventPathMigrated                        // PATH_MIG
	EventPathMigrationError                  // PATH_MIG_ERR
	EventDeviceFatal                         // DEVICE_FATAL
	EventPortActive                          // PORT_ACTIVE
	EventPortError                           // PORT_ERR: the port is no longer active
	EventLIDChange                           // LID_CHANGE
	EventPKeyChange                          // PKEY_CHANGE
	EventSMChange                            // SM_CHANGE
	EventSRQError                            // SRQ_ERR
	EventSRQLimit                            // SRQ_LIMIT_REACHED
	EventLastWQE                             // QP_LAST_WQE_REACHED
	EventReregister                          // CLIENT_REREGISTER: register with the SA again
	EventGIDChange                           // GID_CHANGE

	// EventLinkUp says that a port has come to Initializing. Verbs has no such event.
	EventLinkUp EventType = 1 << 16
)

// EventHandler receives the asynchronous events of one object. It runs in the middle of the
// adapter's work, so it must defer any use of the adapter.
type EventHandler func(EventType)

// Raise calls the handler, if there is one.
func (h EventHandler) Raise(e EventType) {
	if h != nil {
		h(e)
	}
}

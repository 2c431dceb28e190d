// Package hca is the channel adapter: queue pairs, completion queues, memory keys, and the RC, UC
// and UD transports (IBA chapters 9 and 10). It does the job of an adapter's hardware, or of Linux's
// rxe driver. It checks every access, but does not track which program holds which object; package
// device does that. Everything here needs the fabric's Loop held.
//
// To learn the RC transport, follow one send:
//
//  1. qp.go: Doorbell schedules the QP, whose task looks at the send queue.
//  2. requester.go: runSends starts each work request, gives it PSNs and transmits its packets.
//  3. validate.go: the destination QP checks a packet's state, addresses, P_Key and Q_Key.
//  4. responder.go: handleRequest checks the PSN, stores the payload and sends an ACK or a NAK.
//     receive.go has the receive queue, readatomic.go reads and atomics, and fault.go the errors.
//  5. completer.go: handleResponse takes the ACK, or retries, and retire completes the request.
//
// Two things differ from hardware. Sending a packet is a function call that runs the far end, so on
// a healthy fabric steps 3 to 5 happen inside step 2. And a fabric.Packet may be a burst, which
// stands for up to BurstPackets consecutive packets of one message.
//
// On a first reading, skip the calls into the other files. wait.go and
// causes.go explain delays and failures, and
// yield.go shares the Loop during long transfers. grant.go, revoke.go, executed.go and
// localgrant.go are the adapter's side of the direct path, which docs/direct-path.md describes.
package hca

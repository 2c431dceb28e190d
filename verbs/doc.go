// Package verbs does RDMA, alike on a fabric inside a test and on real adapters.
//
// A program takes a [Host], which comes from the root package's embedded fabric or
// from package system. It opens a [Device] there, registers memory in a [PD], connects
// a [QP], posts requests and reads their completions from a [CQ].
//
// # Buffers
//
// A request names memory by a [Span] of a region. From the post until its completion
// has been read, that memory belongs to the adapter: do not change what is being sent,
// or read what is being received. An unsignalled request is done once a later one on
// its queue has completed, and an inline one as soon as it is posted. Closing a QP
// returns all of its buffers. Memory that peers may write can change at any time until
// its region is closed. The slices of requests and of spans are yours again when the
// post returns.
//
// Breaking these rules gives wrong data within the region, and harms nothing outside it.
//
// # Closing
//
// Close may be called again, and then does nothing. An object that another uses stays
// open and gives EBUSY, naming the user. Closing a device closes all that is on it.
//
// All methods may be called from several goroutines at once.
package verbs

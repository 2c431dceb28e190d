// Package verbs is the InfiniBand verbs interface, which C programs get from libibverbs.
// It works alike on a fabric inside a test and on real adapters.
//
// A program starts from a [Host], which comes from the root package's embedded fabric or from
// package system. It opens a [Device] there, registers memory in a protection domain ([PD]),
// connects a queue pair ([QP]), posts work requests to it, and reads their completions from a
// completion queue ([CQ]).
//
// # Buffers
//
// A work request names memory by a [Span] of a registered [Region]. From the post until its
// completion has been read, that memory belongs to the adapter: do not change what is being
// sent, or read what is being received. An unsignalled request is done once a later one on
// its queue has completed, and an inline one as soon as it is posted. Closing a QP returns
// all of its buffers. Memory that peers may write can change at any time until its region is
// closed. The slices of requests and of spans may be reused as soon as the post returns.
//
// Breaking these rules gives wrong data within the region, and harms nothing outside it.
//
// # Closing
//
// Closing an object a second time does nothing. An object that another still uses stays open,
// and its Close fails with EBUSY and names the user. Closing a device closes all its objects.
//
// # Errors
//
// Errors are of the type [*Error], and match an errno, a [Status] or one of this package's
// variables with errors.Is. A nil or zero Host, Device, QP or other object is not usable: each
// call on it that can fail does so, with EINVAL.
//
// # Goroutines
//
// All methods may be called from several goroutines at once.
package verbs

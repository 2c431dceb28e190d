// Package abi has the structures and constants through which programs talk to Linux's RDMA
// subsystem, as include/uapi/rdma defines them: ioctl.go and commands.go for uverbsN, ucma.go
// for rdma_cm and umad.go for umadN.
//
// Each type's comment names its C original, and each field's tag names the member that it stands
// for. Members that Verbena neither reads nor sets are blank fields. A field without a tag is a
// run of members that several C structures share. The tests check all of this against the
// kernel's headers.
//
// [Encode] and [Decode] convert between a structure and its bytes, in the machine's byte order.
// The package has no state, and needs no lock.
package abi

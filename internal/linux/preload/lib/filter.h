/* What the library shares with the seccomp filter (../../seccomp). */
#pragma once

/* In a call's sixth argument, a marker overrules the filter. */
typedef long vb_marker;
#define VB_UNMARKED ((vb_marker)0)
#define VB_PASS ((vb_marker)0x76657262656e6121)
#define VB_CATCH ((vb_marker)0x76657262656e613f)

/* The filter itself answers an F_GETFD that has this marker, with an errno. */
#define VB_PROBE ((vb_marker)0x76657262656e612e)
#define VB_PROBE_ANSWER 4000
#define VB_PROBE_RESERVED 1
#define VB_PROBE_REAL_ADAPTER 2

/* The numbers of the library's own descriptors. */
#define VB_PRIVATE_FIRST 1024
#define VB_PRIVATE_END (VB_PRIVATE_FIRST + 128)

/* What a descriptor is. A served file has its kind as its permission bits. */
enum vb_kind {
	VB_UNKNOWN,
	VB_ORDINARY,
	VB_UVERBS = 01602,
	VB_CHARDEV = 01604,
	VB_UMAD = 01624,
	VB_EVENTS = 01606,
	VB_NETLINK = 01620,
};

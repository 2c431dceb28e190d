/* What the library shares with the seccomp filter (../../seccomp). */
#pragma once

/* The filter catches some system calls, and hands them to the engine. A marker in a call's unused
 * sixth argument overrules it: the call is passed to the kernel, or is caught. */
typedef long vb_marker;
#define VB_UNMARKED ((vb_marker)0)
#define VB_PASS ((vb_marker)0x76657262656e6121)
#define VB_CATCH ((vb_marker)0x76657262656e613f)

/* The filter itself answers an F_GETFD that has this marker, with an errno: VB_PROBE_ANSWER plus
 * the bits that follow it. */
#define VB_PROBE ((vb_marker)0x76657262656e612e)
#define VB_PROBE_ANSWER 4000
#define VB_PROBE_RESERVED 1
#define VB_PROBE_REAL_ADAPTER 2
#define VB_PROBE_SHOW_IPOIB 4

/* The ioctl that returns the errno with which a VB_ATTRIBUTE has refused a write, or 0. */
#define VB_ATTRIBUTE_RESULT 0x1bf2

/* These are in the paths of the engine's copies of served directories, and of the adapters' PCI functions. */
#define VB_BACKING_NAME "/verbena-backing."
#define VB_PCI_DOMAIN "001b"

/* The numbers of the library's private descriptors. */
#define VB_PRIVATE_FIRST 1024
#define VB_PRIVATE_END (VB_PRIVATE_FIRST + 128)

/* What a descriptor is. A served file, one that the engine has opened, has its kind as its permission bits. */
enum vb_kind {
	VB_UNKNOWN,
	VB_ORDINARY,
	VB_UVERBS = 01602,
	VB_CHARDEV = 01604, /* a device that is read and written, such as rdma_cm */
	VB_UMAD = 01624,    /* one of those, whose MADs can be read straight from its pipe */
	VB_EVENTS = 01606,  /* a completion channel, or a file of asynchronous events */
	VB_NETLINK = 01620,
	VB_ROUTE = 01622,     /* a real socket of NETLINK_ROUTE, which the library marks itself */
	VB_ATTRIBUTE = 01626, /* a file of sysfs that is open for writing */
};

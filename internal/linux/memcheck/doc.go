// Package memcheck has what the sanitizer knows of a process's memory and an adapter does not: which of a
// region's pages have gone since it was registered, and what AddressSanitizer and Valgrind make of them.
//
// Start reading at [Region], which is the address space of a sanitized memory region. unmap.go works out
// which pages a system call takes away. Everything here needs the fabric's Loop held.
package memcheck

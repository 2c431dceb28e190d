// Package sanitizer has the reports of `--sanitize`: their kinds and their wording, the stacks in them,
// and the log that folds and suppresses them. docs/sanitizer.md lists the checks.
//
// The checks themselves are where the facts are. Those of requests and queues are in hw/hca, and those of
// a process's memory in linux/uverbs. Start reading here at [Finding], and go on to [Log].
package sanitizer

/* Finding the function that one of this library's stands in for. */
#pragma once

#include <dlfcn.h>
#include <stdbool.h>
#include <stddef.h>

/* NEXT is a function's next definition. It is NULL within its own lookup, for which dlsym may allocate. */
#define NEXT(name) \
	({ \
		static __typeof__(name) *_Atomic next_; \
		static __thread __attribute__((tls_model("initial-exec"))) volatile bool looking_; \
		if (!next_ && !looking_) { \
			looking_ = true; \
			next_ = (__typeof__(name) *)dlsym(RTLD_NEXT, #name); \
			looking_ = false; \
		} \
		next_; \
	})

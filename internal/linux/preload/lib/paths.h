/* What the rest of the library needs to know of paths. */
#pragma once

#include <stdbool.h>

/* vb_starts_in_copy reports whether a directory, or AT_FDCWD, is one of the engine's copies of served ones. */
bool vb_starts_in_copy(int dir);

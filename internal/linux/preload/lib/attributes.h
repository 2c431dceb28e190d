/* The errors of writes to sysfs attributes; see attributes.c. */
#pragma once

/* vb_attribute_error returns the errno with which an attribute has refused a write, and forgets it.
 * It returns 0 if there is none, or if the descriptor is of another kind. */
int vb_attribute_error(int fd);

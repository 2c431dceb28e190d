/* The errors of writes to sysfs attributes. Such a write lands in a memory file, from which the
 * engine takes it. The library then asks for the result: at once after a write of the program's own,
 * and at the next flush or close after one that stdio has made. */
#include "attributes.h"

#include <stdio.h>
#include <stdio_ext.h>

#include "libc.h"
#include "table.h"

int vb_attribute_error(int fd)
{
	if (vb_kind(fd) != VB_ATTRIBUTE || vb_stat_kind(fd) != VB_ATTRIBUTE)
		return 0;
	vb_result result;
	do
		result = SYSCALL(ioctl, fd, VB_ATTRIBUTE_RESULT);
	while (result == -EINTR);
	return result > 0 ? (int)result : 0;
}

/* written_descriptor returns that of a stream which can be written, or -1. It leaves errno alone. */
static int written_descriptor(FILE *stream)
{
	int error = errno;
	int fd = stream && __fwritable(stream) ? fileno(stream) : -1;
	errno = error;
	return fd;
}

/* flushed returns the result of a flush, which fails if the stream is of an attribute that has
 * refused a value. */
static int flushed(FILE *stream, int result)
{
	int fd = written_descriptor(stream);
	int error = fd < 0 ? 0 : vb_attribute_error(fd);
	if (!error)
		return result;
	stream->_flags |= _IO_ERR_SEEN; /* for ferror, which is all that bash looks at */
	errno = error;
	return EOF;
}

HOOK(int, fflush, (FILE *stream))
{
	return flushed(stream, REAL(fflush)(stream));
}

HOOK(int, fflush_unlocked, (FILE *stream))
{
	return flushed(stream, REAL(fflush_unlocked)(stream));
}

HOOK(int, fclose, (FILE *stream))
{
	int fd = written_descriptor(stream);
	if (fd < 0)
		return REAL(fclose)(stream);
	int error = vb_kind(fd) == VB_ATTRIBUTE && hook_fflush(stream) == EOF ? errno : 0;
	vb_set_kind(fd, VB_UNKNOWN);
	int result = REAL(fclose)(stream);
	return error ? (int)vb_return(-error) : result;
}

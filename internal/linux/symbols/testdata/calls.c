/* A chain of calls, two of them inlined. Tests find its lines by their comments. */
#include "record.h"

#ifdef UNUSED
/* The linker discards this function. Its DWARF stays, and reaches from address 0 over the others. */
void unused(void)
{
	__asm__ volatile(".skip 65536");
}
#endif

static CALLED void leaf(void)
{
	RECORD(); /* in leaf */
}

INLINED void inner(void)
{
	leaf(); /* in inner */
	KEEP();
}

INLINED void outer(void)
{
	inner(); /* in outer */
	KEEP();
}

CALLED void entry(void)
{
	outer(); /* in entry */
	KEEP();
}

#ifndef LIBRARY
int main(void)
{
	entry(); /* in main */
	return 0;
}
#endif

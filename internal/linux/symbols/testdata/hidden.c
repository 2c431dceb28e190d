/* Stands in for the preloaded library and for the provider. */
#include "record.h"

void handler(int signal)
{
	RECORD();
}

void call_back(void (*function)(void))
{
	function();
	KEEP();
}

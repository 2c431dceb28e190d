/* Records a stack in a thread. */
#include <pthread.h>

#include "record.h"

static CALLED void work(void)
{
	RECORD(); /* in work */
}

static void *worker(void *result)
{
	work(); /* in worker */
	KEEP();
	return result;
}

int main(void)
{
	pthread_t thread;
	return pthread_create(&thread, NULL, worker, NULL) || pthread_join(thread, NULL);
}

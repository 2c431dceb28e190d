#include "record.h"

namespace net {
template <typename T> struct Queue {
	CALLED void post(T)
	{
		RECORD(); /* in post */
	}
	__attribute__((always_inline)) void send(T item)
	{
		post(item); /* in send */
		KEEP();
	}
};

static CALLED void run(int item)
{
	Queue<int>().send(item); /* in run */
	KEEP();
}
}

int main(int argc, char **)
{
	net::run(argc); /* in main */
	return 0;
}

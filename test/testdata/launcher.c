/* `launcher LIBRARY ARGUMENT...` runs the main function of a shared library. The library's own
 * libraries come in by dlopen and stay out of the global scope, as they do under Python or MPI. */
#include <dlfcn.h>

#include "check.h"

int main(int argc, char **argv)
{
	CHECK(argc >= 2);
	void *library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
	CHECK(library);
	int (*run)(int, char **) = dlsym(library, "main");
	CHECK(run);
	return run(argc - 1, argv + 1);
}

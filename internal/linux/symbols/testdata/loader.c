/* Loads each library that its arguments name, calls its entry, and unloads it. */
#include <dlfcn.h>

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		void *library = dlopen(argv[i], RTLD_NOW);
		if (!library)
			return 1;
		void (*entry)(void) = dlsym(library, "entry");
		entry(); /* in main */
		dlclose(library);
	}
	return 0;
}

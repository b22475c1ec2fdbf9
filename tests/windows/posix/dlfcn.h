/* The headers here let the defective driver and the cases be built for Windows as they are. */
#include <windows.h>
#define dlopen(path, flags) ((void *)LoadLibraryA(path))
#define dlsym(library, name) ((void *)GetProcAddress(library, name))
#define dlerror() "the library cannot be loaded"

/* A 32-bit OpenCL.dll, since none can be had. Its one driver is the one that OCL_ICD_FILENAMES names. */
#include <stdlib.h>
#include <string.h>
#include <windows.h>

static void *object_of(const char *name, void **words) {
    return !strcmp(name, "clCreateContext") ? *(void **)words[2] : !strcmp(name, "clWaitForEvents") ? *(void **)words[1] : *words;
}

#define CALL(name, slot, count) \
    typedef struct { void *words[count]; } name##Words; \
    size_t __stdcall name(name##Words all) { return ((size_t(__stdcall *)(name##Words))(*(void ***)object_of(#name, all.words))[slot])(all); }
#include "calls.h"

void *__stdcall clGetExtensionFunctionAddress(const char *name) { return NULL; }
void *__stdcall clGetExtensionFunctionAddressForPlatform(void *platform, const char *name) {
    return ((void *(__stdcall *)(void *, const char *))(*(void ***)platform)[107])(platform, name);
}

int __stdcall clGetPlatformIDs(unsigned room, void **platforms, unsigned *count) {
    void *(__stdcall * find)(const char *) = (void *)GetProcAddress(LoadLibraryA(getenv("OCL_ICD_FILENAMES")), "clGetExtensionFunctionAddress");
    return ((int(__stdcall *)(unsigned, void **, unsigned *))find("clIcdGetPlatformIDsKHR"))(room, platforms, count);
}

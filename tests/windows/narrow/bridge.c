/* A 32-bit Windows driver, since none can be had: Linux's PoCL in the same process, behind `__stdcall`. */
#include <string.h>
#include <windows.h>

static void *of_linux[256], *platform;

#define CALL(name, slot, count) \
    typedef struct { size_t words[count]; } name##Words; \
    static size_t __stdcall name(name##Words all) { return ((size_t (*)(name##Words))of_linux[slot])(all); }
#include "calls.h"
#undef CALL

static int __stdcall list_platforms(unsigned room, void **platforms, unsigned *count) {
    if (platforms) *platforms = platform;
    if (count) *count = 1;
    return 0;
}

/* An extension that clverdict does not know. */
static int __stdcall sum(void *on, unsigned long long wide, int a, int b) { return on == platform && wide >> 32 ? a + b : -1; }
static void *__stdcall find_function(void *platform, const char *name) { return strcmp(name, "clSumTEST") ? NULL : sum; }

__declspec(dllexport) void *__stdcall clGetExtensionFunctionAddress(const char *name) {
    int(__stdcall * list)(unsigned, void **, unsigned *) = (void *)GetProcAddress(LoadLibraryA("linuxcl.dll"), "clGetPlatformIDs");
    if (strcmp(name, "clIcdGetPlatformIDsKHR")) return NULL;
    if (platform) return list_platforms;
    if (list(1, &platform, NULL)) return NULL;
    void **table = *(void ***)platform;
#define CALL(name, slot, count) if (slot < 149) of_linux[slot] = table[slot], table[slot] = name; /* OpenCL 3.0 ends there */
#include "calls.h"
    table[107] = find_function;
    return list_platforms;
}

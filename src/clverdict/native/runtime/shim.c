/* The shim: an installable client driver that records calls on their way to the real drivers, or sends them to the
 * reference. These three functions are all that ICD loaders look up. */
#include "runtime.h"
#define EXPORT(name) __attribute__((visibility("default"), alias(#name)))

static int32_t list_platforms(uint32_t room, void **platforms, uint32_t *count) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    uintptr_t offset;
    if (!loader[0]) snprintf(loader, sizeof loader, "%s", os_module(__builtin_return_address(0), &offset));
    platform_lister = list_platforms;
    pthread_once(&once, start);
    if (platforms ? !room : !count) return Status_INVALID_VALUE;
    for (uint32_t i = 0; platforms && i < room && i < platform_count; i++) platforms[i] = &objects[i];
    if (count) *count = platform_count;
    return platform_count ? Status_SUCCESS : -1001; /* CL_PLATFORM_NOT_FOUND_KHR */
}

static void *find_function(const char *name) {
    if (name && !strcmp(name, "clIcdGetPlatformIDsKHR")) return list_platforms;
    return name && !strcmp(name, "clGetPlatformInfo") ? (void *)clGetPlatformInfo : function_named(name);
}

int32_t clIcdGetPlatformIDsKHR(uint32_t, void **, uint32_t *) EXPORT(list_platforms);
void *clGetExtensionFunctionAddress(const char *) EXPORT(find_function);

/* The shim on Linux is an installable client driver. These functions are all that ICD loaders look up. */
#include "platforms.h"
#include "process.h"
#include "settings.h"
#include "table.h"

#define EXPORT(name) __attribute__((visibility("default"), alias(#name)))

static const void *caller;

static void start(void) {
    static char loader[PATH_BYTES];
    os_module(caller, loader);
    read_settings();
    start_platforms(loader);
}

static int32_t start_and_list(uint32_t room, void **platforms, uint32_t *count) {
    caller = __builtin_return_address(0);
    lister_for_loaders = start_and_list;
    os_once(start);
    return list_platforms(room, platforms, count);
}

static void *find_function(const char *name) {
    if (name && !strcmp(name, "clIcdGetPlatformIDsKHR")) return start_and_list;
    return name && !strcmp(name, "clGetPlatformInfo") ? entries[GetPlatformInfo] : function_named(name);
}

__attribute__((destructor)) static void at_exit(void) { leave_session(); }

int32_t clIcdGetPlatformIDsKHR(uint32_t, void **, uint32_t *) EXPORT(start_and_list);
void *clGetExtensionFunctionAddress(const char *) EXPORT(find_function);

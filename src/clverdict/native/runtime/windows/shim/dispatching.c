#include "dispatching.h"
#include "loaders.h"
#include "objects.h"
#include "platforms.h"
#include "settings.h"

int32_t by_handle(void *handle, int kind, void **object) {
    static const int8_t errors[] = {
        [PLATFORM] = Status_INVALID_PLATFORM,   [DEVICE] = Status_INVALID_DEVICE,  [CONTEXT] = Status_INVALID_CONTEXT,
        [QUEUE] = Status_INVALID_COMMAND_QUEUE, [MEM] = Status_INVALID_MEM_OBJECT, [SAMPLER] = Status_INVALID_SAMPLER,
        [PROGRAM] = Status_INVALID_PROGRAM,     [KERNEL] = Status_INVALID_KERNEL,  [EVENT] = Status_INVALID_EVENT,
    };
    return (*object = handle) ? Status_SUCCESS : errors[kind];
}

int32_t by_list(uint32_t count, void **handles, int kind, void **object) {
    return count && handles ? by_handle(*handles, kind, object) : Status_INVALID_VALUE;
}

int32_t by_drivers_handle(void *handle, int kind, void **object) {
    return handle && settings.remote ? Status_INVALID_OPERATION : by_handle(handle, kind, object);
}

int32_t by_any_platform(void **object) {
    start_standing_in();
    return by_handle(platform_count ? objects : NULL, PLATFORM, object);
}

int32_t by_platform(void **platform, void **object) {
    if (!*platform) by_any_platform(platform);
    return by_handle(*platform, PLATFORM, object);
}

void *refuse(int32_t status, int32_t *errcode) {
    if (errcode) *errcode = status;
    return NULL;
}

int32_t CL_CALL clGetPlatformIDs(uint32_t room, void **platforms, uint32_t *count) {
    start_standing_in();
    return list_platforms(room, platforms, count);
}

int32_t CL_CALL clUnloadCompiler(void) { return Status_SUCCESS; }

void *CL_CALL clGetExtensionFunctionAddress(const char *name) {
    start_standing_in();
    return function_named(name);
}

void *CL_CALL clGetExtensionFunctionAddressForPlatform(void *platform, const char *name) {
    typedef void *(CL_CALL * Find)(void *platform, const char *name);
    return platform ? DRIVER(Find, platform, GetExtensionFunctionAddressForPlatform)(platform, name) : NULL;
}

#include "platforms.h"
#include "passing.h"
#include "process.h"
#include "settings.h"
#include "table.h"

void *lister_for_loaders;

/* For the slots that no call has, and with the reference those of extensions. */
static int32_t unavailable(void) { return Status_INVALID_OPERATION; }
static int32_t CL_CALL unload_compiler(void) { return Status_SUCCESS; }

static void *CL_CALL function_for_platform(void *platform, const char *name) {
    if (!name || strncmp(name, "cl", 2)) return NULL;
    if (!strncmp(name, "clIcd", 5)) return strcmp(name, "clIcdGetPlatformIDsKHR") ? NULL : lister_for_loaders;
    for (const Alias *alias = aliases; alias->name; alias++)
        if (!strcmp(name, alias->name)) return entries[alias->call];
    for (int i = 0; i < CALL_COUNT; i++) {
        if (strcmp(name + 2, specs[i].name)) continue;
        bool is_offered = settings.remote ? specs[i].slot == BY_NAME : !!drivers_function(ours(platform), name);
        return is_offered ? entries[i] : NULL;
    }
    return settings.remote ? NULL : passing_function(ours(platform), name);
}

void *CL_CALL function_named(const char *name) {
    void *found = function_for_platform(NULL, name);
    for (uint32_t i = 0; !found && i < platform_count; i++) found = function_for_platform(&objects[i], name);
    return found;
}

static void fill_dispatch_table(void) {
    for (int i = 0; i < DISPATCH_SLOTS; i++) dispatch[i] = unavailable;
    for (int i = 0; i < CALL_COUNT; i++)
        if (specs[i].slot != BY_NAME) dispatch[specs[i].slot] = entries[i];
    dispatch[SLOT_UnloadCompiler] = unload_compiler;
    dispatch[SLOT_GetExtensionFunctionAddress] = function_named;
    dispatch[SLOT_GetExtensionFunctionAddressForPlatform] = function_for_platform;
    dispatch[SLOT_GetKernelSubGroupInfoKHR] = entries[GetKernelSubGroupInfo];
    if (!settings.remote) fill_passing_slots();
}

/* Under clverdict-record the library may be a loader, which lists the platforms of all drivers. */
static void load_driver(const char *library) {
    enum { MOST_PLATFORMS = 16 };
    typedef void *(CL_CALL * Find)(const char *name);
    typedef int32_t(CL_CALL * List)(uint32_t room, void **platforms, uint32_t *count);
    Find find = os_symbol(library, "clGetExtensionFunctionAddress", settings.replaying);
    List list = find ? find("clIcdGetPlatformIDsKHR") : NULL;
    bool is_loader = find && !list && settings.capturing;
    if (is_loader) list = os_symbol(library, "clGetPlatformIDs", false);
    void *found[MOST_PLATFORMS];
    uint32_t count = 0;
    if (!list || list(0, NULL, &count) || !count || list(count = least(count, MOST_PLATFORMS), found, NULL)) return;
    for (uint32_t i = 0; i < count; i++) {
        char path[PATH_BYTES];
        if (!is_loader) new_platform(found[i], library);
        else if (os_module(DRIVER(void *, found[i], GetPlatformInfo), path))
            new_platform(found[i], copy_of(path, strlen(path)));
    }
}

void start_platforms(const char *loader) {
    if (!reserve_objects()) return;
    fill_dispatch_table();
    if (settings.remote) new_platform(NULL, "");
    for (const char *line = settings.drivers; line && *line;) {
        size_t length = strcspn(line, "\n");
        if (length) load_driver(copy_of(line, length));
        line += length + !!line[length];
    }
    join_session(loader);
}

int32_t list_platforms(uint32_t room, void **platforms, uint32_t *count) {
    enum { PLATFORM_NOT_FOUND_KHR = -1001 };
    if (platforms ? !room : !count) return Status_INVALID_VALUE;
    for (uint32_t i = 0; platforms && i < room && i < platform_count; i++) platforms[i] = &objects[i];
    if (count) *count = platform_count;
    return platform_count ? Status_SUCCESS : PLATFORM_NOT_FOUND_KHR;
}

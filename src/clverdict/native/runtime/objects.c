#include "objects.h"
#include "link.h"
#include "settings.h"

enum { MAX_OBJECTS = sizeof(void *) == 8 ? 1 << 24 : 1 << 19, COMMITTED_AT_ONCE = 1 << 10 };
enum { BUCKETS = 1 << 16, QUARANTINE = 1 << 16 };

void *dispatch[DISPATCH_SLOTS];
Object *objects;
uint32_t platform_count;
bool any_device_apart;
static Object *buckets[BUCKETS], *oldest_released, *newest_released;
static size_t object_count, object_room, released_count;
static Word next_device_id = FIRST_DEVICE_ID;

/* Where a process's addresses are limited, it takes at most an eighth of those that are left. */
bool reserve_objects(void) {
    for (object_room = MAX_OBJECTS; object_room > COMMITTED_AT_ONCE; object_room /= 2) {
        size_t size = 8 * object_room * sizeof *objects;
        void *trial = os_reserve(size);
        if (!trial) continue;
        os_free_pages(trial, size);
        break;
    }
    return (objects = os_reserve(object_room * sizeof *objects));
}

Object *ours(const void *handle) {
    uintptr_t offset = (uintptr_t)handle - (uintptr_t)objects;
    return offset < object_count * sizeof(Object) && offset % sizeof(Object) == 0 ? (Object *)handle : NULL;
}
int64_t id_of(const void *handle) { return !handle ? 0 : ours(handle) ? (int64_t)ours(handle)->id : -1; }
void *inner_of(void *handle) { return ours(handle) ? ours(handle)->inner : handle; }

static Object **link_to(void *inner) {
    Object **link = &buckets[(uintptr_t)inner * 0x9e3779b1u >> 12 & (BUCKETS - 1)];
    while (*link && (*link)->inner != inner) link = &(*link)->next;
    return link;
}

static Object *unused_object(void) {
    Object *object = objects + object_count;
    if (released_count > QUARANTINE) {
        object = oldest_released;
        oldest_released = object->next, released_count--;
        return object;
    }
    if (object_count == object_room) die("too many OpenCL objects");
    if (object_count % COMMITTED_AT_ONCE == 0 && !os_commit(object, COMMITTED_AT_ONCE * sizeof *object))
        die("out of memory");
    object_count++;
    return object;
}

Object *new_object(int kind, void *inner, Word id) {
    Object *object = unused_object();
    *object =
        (Object){dispatch, settings.remote ? POINTER(id) : inner, .id = id, .references = 1, .kind = (uint8_t)kind};
    if (kind != EVENT) { /* no query answers with an event */
        Object **link = link_to(object->inner);
        object->next = *link ? (*link)->next : NULL;
        *link = object;
    }
    return object;
}

void new_platform(void *inner, const char *library) {
    new_object(PLATFORM, inner, next_device_id++)->library = library;
    platform_count++;
}

/* Only events come by the million, so only they are reused. */
void drop_reference(Object *object) {
    if (!object || !object->references || --object->references || object->kind != EVENT) return;
    object->next = NULL;
    *(released_count++ ? &newest_released->next : &oldest_released) = object;
    newest_released = object;
}

static void put_answer(void *inner, Query query, uint32_t name) {
    size_t size = 0;
    if (query(inner, name, 0, NULL, &size)) size = 0;
    put_uint(name);
    uint8_t *room = memset(put_room(size), 0, size);
    if (size) query(inner, name, size, room, NULL);
}

static void announce(Object *device) {
    enum { FIRST = DeviceInfo_TYPE, LAST = DeviceInfo_LATEST_CONFORMANCE_VERSION_PASSED, OF_USM = 5, OF_PLATFORM = 2 };
    Query query = DRIVER(Query, device->inner, GetDeviceInfo);
    void *platform = NULL;
    Word type = 0;
    query(device->inner, DeviceInfo_PLATFORM, sizeof platform, &platform, NULL);
    query(device->inner, DeviceInfo_TYPE, sizeof type, &type, NULL);
    device->is_apart = !(type & DeviceType_CPU);
    Object *owner = *link_to(platform);
    begin_record("Device", 3);
    put_uint(device->id);
    put_text(owner ? owner->library : "");
    put_map(LAST - FIRST + 1 + OF_USM + OF_PLATFORM);
    for (uint32_t name = FIRST; name <= LAST; name++) put_answer(device->inner, query, name);
    for (uint32_t i = 0; i < OF_USM; i++) put_answer(device->inner, query, DeviceInfo_HOST_MEM_CAPABILITIES_INTEL + i);
    put_answer(platform, DRIVER(Query, platform, GetPlatformInfo), PlatformInfo_NAME);
    put_answer(platform, DRIVER(Query, platform, GetPlatformInfo), PlatformInfo_VERSION);
    end_record();
}

void announce_devices(void) {
    for (size_t i = 0; i < object_count; i++)
        if (objects[i].kind == DEVICE) announce(&objects[i]);
}

bool any_created_object(void) {
    for (size_t i = 0; i < object_count; i++)
        if (objects[i].kind != PLATFORM && objects[i].kind != DEVICE) return true;
    return false;
}

Object *new_device(void *inner) {
    Object *device = new_object(DEVICE, inner, settings.remote ? WORD(inner) : next_device_id++);
    if (!settings.remote) announce(device);
    return device;
}

Object *outer(int kind, void *inner) {
    Object *object = inner ? *link_to(inner) : NULL;
    return object || !inner || kind != DEVICE ? object : new_device(inner);
}

Object *platform_of(Object *object) {
    static const struct {
        uint8_t slot;
        uint16_t name;
    } owners[] = {
        [DEVICE] = {SLOT_GetDeviceInfo, DeviceInfo_PLATFORM},   [CONTEXT] = {SLOT_GetContextInfo, ContextInfo_DEVICES},
        [QUEUE] = {SLOT_GetCommandQueueInfo, QueueInfo_DEVICE}, [MEM] = {SLOT_GetMemObjectInfo, MemInfo_CONTEXT},
        [SAMPLER] = {SLOT_GetSamplerInfo, SamplerInfo_CONTEXT}, [PROGRAM] = {SLOT_GetProgramInfo, ProgramInfo_CONTEXT},
        [KERNEL] = {SLOT_GetKernelInfo, KernelInfo_CONTEXT},    [EVENT] = {SLOT_GetEventInfo, EventInfo_CONTEXT},
    };
    if (!object || object->kind == PLATFORM) return object;
    if (object->platform) return object->platform;
    void *found[256] = {0};
    uint32_t name = owners[object->kind].name;
    Query query = FUNCTION_IN_SLOT(object->inner, owners[object->kind].slot);
    query(object->inner, name, object->kind == CONTEXT ? sizeof found : sizeof *found, found, NULL);
    return object->platform = platform_of(outer(kind_answered(name), *found));
}

void *drivers_function(Object *object, const char *name) {
    typedef void *(CL_CALL * Find)(void *platform, const char *name);
    Object *platform = platform_of(object);
    Find find = platform ? DRIVER(Find, platform->inner, GetExtensionFunctionAddressForPlatform) : NULL;
    return find ? find(platform->inner, name) : NULL;
}

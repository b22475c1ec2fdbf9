/* The replay worker: reads calls on standard input and makes them on one device. It goes through the shim's own
 * code, so its result is a recording like any other.
 *
 *     worker DEVICE_INDEX        (with no index, it only announces the devices) */
#include "addresses.h"
#include "decode.h"
#include "link.h"
#include "perform.h"
#include "platforms.h"
#include "settings.h"
#include "table.h"

static void collect_output(bool is_wanted) {
    static uint8_t text[1 << 16];
    for (size_t size; (size = os_take_output(text, sizeof text));) {
        if (!is_wanted) continue;
        os_lock();
        begin_record("Printed", 1);
        put_bytes(text, size);
        end_record();
        os_unlock();
    }
}

static void follow_addresses(Decoded *d, void *result) {
    const Call *call = &d->call;
    const Spec *spec = call->spec;
    if (result && spec->returns == RETURNS_MAPPING) add_moved(d->result, result, reach(mappings.newest->extent), false);
    if (result && allocates(spec)) add_moved(d->result, result, (size_t)ARG(call, size), true);
    if (spec->id == SVMFree) remove_moved(d->address, true);
    if (spec->id == EnqueueSVMFree && ARG(call, addresses))
        for (Word i = 0; i < ARG(call, addresses_count); i++) remove_moved(take_number(&d->addresses), true);
}

static void replay_call(const Spec *spec, const uint8_t *cursor) {
    Decoded d;
    decode(&d, spec, cursor);
    next_number = d.number;
    Word result = perform(&d.call, NULL);
    remember(d.new_event);
    if (spec->returns == RETURNS_OBJECT) remember(POINTER(result));
    follow_addresses(&d, POINTER(result));
    free_arguments();
    end_call(d.number, !result);
    collect_output(spec->role != ROLE_BUILD); /* a compiler's chatter is not */
    if (spec->id == GetDeviceInfo) {          /* which ends each case of a worker that is kept warm */
        os_lock();
        flush_link();
        os_unlock();
    }
}

static void replay_svm_written(const uint8_t *cursor) {
    Recorded data = take_data(&cursor);
    void *base = translate(data.address, (size_t)data.content.value);
    relocate(data.content, data.address);
    if (base && data.content.bytes) memcpy(base, data.content.bytes, (size_t)data.content.value);
}

static void replay(const uint8_t *cursor) {
    take(&cursor);
    Item name = take(&cursor);
    for (const Spec *spec = specs; spec < specs + CALL_COUNT; spec++)
        if (!strncmp(spec->name, (const char *)name.bytes, (size_t)name.value) && !spec->name[name.value])
            return replay_call(spec, cursor);
    replay_svm_written(cursor);
}

static void choose_device(int wanted) {
    enum { MOST_DEVICES = 256 };
    int seen = 0;
    for (uint32_t i = 0; i < platform_count; i++) {
        Object *found[MOST_DEVICES];
        uint32_t count = 0;
        Call call = {&specs[GetDeviceIDs]};
        ARG(&call, platform) = WORD(&objects[i]), ARG(&call, type) = UINT32_MAX;
        ARG(&call, room) = MOST_DEVICES, ARG(&call, answer) = WORD(found), ARG(&call, answered) = WORD(&count);
        next_number = 0;
        if (perform(&call, NULL)) continue;
        for (uint32_t j = 0; j < count && j < MOST_DEVICES; j++)
            if (seen++ == wanted) chosen_platform = &objects[i], chosen_device = found[j];
    }
}

int main(int argc, char **argv) {
    int wanted = argc > 1 ? atoi(argv[1]) : -1;
    os_become_worker();
    read_settings();
    settings.replaying = true;
    start_platforms("");
    choose_device(wanted);
    if (wanted >= 0 && !chosen_device) {
        fputs("the driver has no such device\n", stderr);
        return 2;
    }
    collect_output(false);
    Buffer record = {0};
    for (uint32_t size; chosen_device && fread(&size, sizeof size, 1, stdin) == 1;) {
        record.used = 0;
        if (fread(extend(&record, size), 1, size, stdin) != size) break;
        replay(record.bytes);
    }
    os_exit_at_once(); /* a driver's own teardown is no part of the trace */
}

#include "binaries.h"
#include "link.h"
#include "settings.h"

Word recall_binary(const Call *call, Word next) {
    void **devices = PTR(call, devices), **binaries = PTR(call, binary);
    const size_t *sizes = PTR(call, binary_sizes);
    size_t count = (size_t)ARG(call, devices_count);
    if (!*settings.mark || !count || !devices || !sizes || !binaries || !readable(*binaries, span(*sizes))) return 0;
    begin_record("Loading", 4);
    put_uint(next);
    put_int(id_of(PTR(call, context)));
    put_array(count);
    for (size_t i = 0; i < count; i++) put_int(id_of(devices[i]));
    put_bytes(*binaries, *sizes);
    end_record();
    if (settings.capturing) return SPARE_NUMBERS;
    const uint8_t *reply = await_reply();
    if (!reply) return 0;
    take(&reply), skip(&reply); /* the status */
    return take_number(&reply);
}

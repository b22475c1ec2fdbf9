#include "extents.h"
#include "constants.h"
#include "link.h"
#include "os.h"

Extent box(size_t width, size_t rows, size_t slices, size_t row_pitch, size_t slice_pitch) {
    if (!row_pitch) row_pitch = width;
    return (Extent){0, width, rows, slices, row_pitch, slice_pitch ?: row_pitch * rows};
}

size_t bytes_in(Extent e) {
    size_t size;
    return __builtin_mul_overflow(e.width, e.rows, &size) || __builtin_mul_overflow(size, e.slices, &size) ? 0 : size;
}

size_t reach(Extent e) {
    return bytes_in(e) ? e.offset + (e.slices - 1) * e.slice_pitch + (e.rows - 1) * e.row_pitch + e.width : 0;
}

size_t full_reach(Extent e) {
    return reach(e) && e.slices * e.slice_pitch > reach(e) ? e.slices * e.slice_pitch : reach(e);
}

bool readable(const void *base, Extent e) {
    if (!base || !bytes_in(e)) return false;
    return (uintptr_t)base % PAGE + reach(e) <= PAGE ||
           os_mapped((const uint8_t *)base + e.offset, reach(e) - e.offset);
}

void put_data(const void *base, Extent e) {
    bool fits_a_message = bytes_in(e) <= 0xfff00000u;
    bool known = fits_a_message && readable(base, e), apart = known && bytes_in(e) >= BULK_BYTES && is_solid(e);
    put_array(2 + apart);
    if (apart) send_bulk((const uint8_t *)base + e.offset, bytes_in(e));
    if (known && !apart) {
        uint8_t *to = put_room(bytes_in(e));
        EACH_ROW(row, base, e) memcpy(to, row, e.width), to += e.width;
    } else put_nil();
    put_uint(WORD(base));
    if (apart) put_uint(1);
}

void scatter(void *base, Extent e, const uint8_t *from, size_t size) {
    if (!from || !size || size != bytes_in(e)) return;
    EACH_ROW(row, base, e) memcpy(row, from, e.width), from += e.width;
}

void deliver(uint8_t *base, Extent e, Item data) {
    size_t size = (size_t)data.value;
    if (data.type == NUMBER && base && is_solid(e) && size == bytes_in(e)) return receive_bulk(base + e.offset, size);
    Buffer apart = {0};
    if (data.type == NUMBER) receive_bulk(extend(&apart, size), size);
    if (base) scatter(base, e, apart.bytes ?: data.bytes, size);
    free(apart.bytes);
}

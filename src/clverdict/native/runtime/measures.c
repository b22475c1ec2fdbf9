#include "measures.h"
#include "memory.h"

Extent within(void *mem, Extent e) { return ours(mem) && bytes_in(e) <= ours(mem)->size ? e : span(0); }
Extent given(Word flags, Extent e) { return flags & (MemFlag_USE_HOST_PTR | MemFlag_COPY_HOST_PTR) ? e : span(0); }
Extent outside_svm(void *address, size_t size) { return span(allocation_at(address) ? 0 : size); }
Extent colour_of(void *mem) { return span(ours(mem) && ours(mem)->order == Order_DEPTH ? 4 : 16); }

Extent rectangle(const size_t *origin, const size_t *region, size_t row_pitch, size_t slice_pitch) {
    if (!origin || !region) return span(0);
    Extent e = box(region[0], region[1], region[2], row_pitch, slice_pitch);
    e.offset = origin[0] + origin[1] * e.row_pitch + origin[2] * e.slice_pitch;
    return e;
}

Extent pixels(void *mem, const size_t *region, size_t row_pitch, size_t slice_pitch) {
    const Object *image = ours(mem);
    if (!image || !region) return span(0);
    size_t width = region[0] * image->pixel_bytes;
    if (image->mem_type == MemType_IMAGE1D_ARRAY) return box(width, 1, region[1], row_pitch, slice_pitch);
    return box(width, region[1], region[2], row_pitch, slice_pitch);
}

Extent planes(const Format *format, size_t width, size_t rows, size_t slices, size_t row_pitch, size_t slice_pitch) {
    return format ? box(width * pixel_bytes(format->order, format->channel), rows, slices, row_pitch, slice_pitch)
                  : span(0);
}

Extent described(const Format *format, const Shape *shape) {
    if (!shape) return span(0);
    uint32_t type = shape->type;
    bool flat = type == MemType_IMAGE1D || type == MemType_IMAGE1D_BUFFER || type == MemType_IMAGE1D_ARRAY;
    bool array = type == MemType_IMAGE1D_ARRAY || type == MemType_IMAGE2D_ARRAY, deep = type == MemType_IMAGE3D;
    size_t slices = array ? shape->layers : deep ? shape->depth : 1;
    return planes(format, shape->width, flat ? 1 : shape->height, slices, shape->row_pitch,
                  array || deep ? shape->slice_pitch : 0);
}

Extent partition(const intptr_t *properties) {
    enum { BY_COUNTS = 0x1087 };
    size_t count = 1;
    if (!properties || !*properties) return span(0);
    while (*properties == BY_COUNTS ? properties[count] != 0 : count < 2) count++;
    return span(count);
}

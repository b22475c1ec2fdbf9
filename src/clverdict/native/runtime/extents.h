/* Boxes of bytes in the application's memory, and moving them to and from the stream. */
#pragma once
#include "pack.h"

typedef struct {
    size_t offset, width, rows, slices, row_pitch, slice_pitch; /* in bytes */
} Extent;

static inline Extent span(size_t size) { return (Extent){0, size, 1, 1, size, size}; }
/* A pitch of 0 leaves no gap. */
Extent box(size_t width, size_t rows, size_t slices, size_t row_pitch, size_t slice_pitch);
/* 0 if that overflows. */
size_t bytes_in(Extent e);
/* The end of its last row. */
size_t reach(Extent e);
/* With whatever lies after the last row, up to its pitch. */
size_t full_reach(Extent e);
static inline bool is_solid(Extent e) { return reach(e) - e.offset == bytes_in(e); }

#define EACH_ROW(row, base, e) \
    for (size_t z = 0; z < (e).slices; z++) \
        for (uint8_t *row = (uint8_t *)(base) + (e).offset + z * (e).slice_pitch, *y = 0; (size_t)y < (e).rows; \
             y++, row += (e).row_pitch)

bool readable(const void *base, Extent e);
/* As a `Data`, which has no content if the bytes cannot be read. */
void put_data(const void *base, Extent e);
/* Does nothing unless there are exactly enough bytes. */
void scatter(void *base, Extent e, const uint8_t *from, size_t size);
/* Puts the data of a reply there, or nowhere if `base` is NULL. Where it is only a size, the bytes follow the reply. */
void deliver(uint8_t *base, Extent e, Item data);

#include "base.h"

void die(const char *why) {
    fputs("clverdict: ", stderr);
    fputs(why, stderr);
    fputs("\n", stderr);
    abort();
}

void *copy_of(const void *bytes, size_t size) {
    uint8_t *copy = malloc(size + 1);
    if (!copy) die("out of memory");
    copy[size] = 0;
    return memcpy(copy, bytes, size);
}

uint8_t *extend(Buffer *buffer, size_t size) {
    if (size > buffer->room - buffer->used) {
        buffer->room = buffer->used + size + (1 << 16);
        if (!(buffer->bytes = realloc(buffer->bytes, buffer->room))) die("out of memory");
    }
    buffer->used += size;
    return buffer->bytes + buffer->used - size;
}

void append(Buffer *buffer, const void *bytes, size_t size) { memcpy(extend(buffer, size), bytes, size); }

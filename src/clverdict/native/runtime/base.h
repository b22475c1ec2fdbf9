/* What every module uses. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef uint64_t Word; /* any one C argument */
enum { PAGE = 4096, PATH_BYTES = 4096 };

#define UNUSED __attribute__((unused))
#define POINTER(word) ((void *)(uintptr_t)(word))
#define WORD(pointer) ((Word)(uintptr_t)(pointer))

static inline Word mix(Word hash, Word value) {
    hash = (hash ^ value) * 0x9e3779b97f4a7c15u;
    return hash ^ hash >> 29;
}
static inline size_t least(size_t a, size_t b) { return a < b ? a : b; }
static inline size_t whole_pages(size_t size) { return (size + PAGE - 1) & -(size_t)PAGE; }
static inline uint8_t *page_of(const void *byte) { return POINTER(WORD(byte) & -(Word)PAGE); }

_Noreturn void die(const char *why);
/* The copy ends with an added zero byte. The caller frees it. */
void *copy_of(const void *bytes, size_t size);

typedef struct {
    uint8_t *bytes;
    size_t used, room;
} Buffer;

/* Makes room for `size` more bytes, and returns it. */
uint8_t *extend(Buffer *buffer, size_t size);
void append(Buffer *buffer, const void *bytes, size_t size);

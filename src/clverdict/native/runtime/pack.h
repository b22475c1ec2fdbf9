/* The part of MessagePack that the wire uses. */
#pragma once
#include "base.h"

extern Buffer message; /* what the `put` functions add to */

void put_nil(void);
void put_bool(bool value);
void put_uint(Word value);
void put_int(int64_t value);
void put_array(size_t count);
void put_map(size_t count);
/* Bytes that the caller fills in. */
uint8_t *put_room(size_t size);
/* These two put nil for NULL. */
void put_bytes(const void *bytes, size_t size);
void put_text(const char *text);
/* At most 255 bytes of UTF-8. */
void put_string(const char *text);

typedef struct {
    enum { NIL, NUMBER, BYTES, ARRAY } type;
    Word value; /* of bytes and arrays, the count */
    const uint8_t *bytes;
} Item;

/* Reading trusts its input, which our own Python encoded. An array's items are taken after it. */
Item take(const uint8_t **cursor);
static inline Word take_number(const uint8_t **cursor) { return take(cursor).value; }
/* With all that it holds. */
void skip(const uint8_t **cursor);

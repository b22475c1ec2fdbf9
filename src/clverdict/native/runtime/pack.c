#include "pack.h"

Buffer message;

static inline void put_marked(uint8_t mark, Word value, int size) {
    uint8_t *to = extend(&message, 1 + (size_t)size);
    *to++ = mark;
    while (size--) *to++ = (uint8_t)(value >> 8 * size);
}

void put_nil(void) { put_marked(0xc0, 0, 0); }
void put_bool(bool value) { put_marked(0xc2 + value, 0, 0); }
void put_uint(Word value) {
    if (value < 128) put_marked((uint8_t)value, 0, 0);
    else if (value >> 32) put_marked(0xcf, value, 8);
    else put_marked(0xce, value, 4);
}
void put_int(int64_t value) { value < 0 ? put_marked(0xd3, (Word)value, 8) : put_uint((Word)value); }
void put_array(size_t count) { count < 16 ? put_marked(0x90 + (uint8_t)count, 0, 0) : put_marked(0xdd, count, 4); }
void put_map(size_t count) { put_marked(0xdf, count, 4); }
uint8_t *put_room(size_t size) {
    put_marked(0xc6, size, 4);
    return extend(&message, size);
}
void put_bytes(const void *bytes, size_t size) { bytes ? (void)memcpy(put_room(size), bytes, size) : put_nil(); }
void put_text(const char *text) { put_bytes(text, text ? strlen(text) : 0); }
void put_string(const char *text) {
    size_t size = strlen(text);
    put_marked(0xd9, size, 1);
    append(&message, text, size);
}

Item take(const uint8_t **cursor) {
    uint8_t mark = *(*cursor)++;
    Item item = {NUMBER, 0, NULL};
    int size = 0;
    if (mark < 0x80 || mark >= 0xe0) item.value = (Word)(int8_t)mark;
    else if (mark < 0xa0) item = (Item){ARRAY, mark & 15, NULL};
    else if (mark < 0xc0) item = (Item){BYTES, mark & 31, NULL};
    else if (mark == 0xc0) item.type = NIL;
    else if (mark <= 0xc3) item.value = mark & 1;
    else if (mark <= 0xc6) item.type = BYTES, size = 1 << (mark - 0xc4);
    else if (mark <= 0xd3) size = 1 << (mark & 3);
    else if (mark <= 0xdb) item.type = BYTES, size = 1 << (mark - 0xd9);
    else item.type = ARRAY, size = 2 << (mark - 0xdc);
    if (mark >= 0xd0 && mark <= 0xd3 && **cursor & 0x80) item.value = ~(Word)0;
    while (size--) item.value = item.value << 8 | *(*cursor)++;
    if (item.type == BYTES) item.bytes = *cursor, *cursor += item.value;
    return item;
}

void skip(const uint8_t **cursor) {
    Item item = take(cursor);
    for (Word i = 0; item.type == ARRAY && i < item.value; i++) skip(cursor);
}

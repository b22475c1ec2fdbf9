/* The part of MessagePack that the wire uses. */
typedef struct { uint8_t *bytes; size_t used, room; } Buffer;
static Buffer out;

static uint8_t *extend(Buffer *buffer, size_t size) {
    if (size > buffer->room - buffer->used) {
        buffer->room = buffer->used + size + (1 << 16);
        if (!(buffer->bytes = realloc(buffer->bytes, buffer->room))) {
            fputs("clverdict: out of memory\n", stderr);
            abort();
        }
    }
    buffer->used += size;
    return buffer->bytes + buffer->used - size;
}

static void put_marked(uint8_t mark, Word value, int size) {
    uint8_t *to = extend(&out, 1 + (size_t)size);
    *to++ = mark;
    while (size--) *to++ = (uint8_t)(value >> 8 * size);
}
static void put_nil(void) { put_marked(0xc0, 0, 0); }
static void put_bool(bool value) { put_marked(0xc2 + value, 0, 0); }
static void put_uint(Word value) {
    if (value < 128) put_marked((uint8_t)value, 0, 0);
    else if (value >> 32) put_marked(0xcf, value, 8);
    else put_marked(0xce, value, 4);
}
static void put_int(int64_t value) { value < 0 ? put_marked(0xd3, (Word)value, 8) : put_uint((Word)value); }
static void put_array(size_t count) { count < 16 ? put_marked(0x90 + (uint8_t)count, 0, 0) : put_marked(0xdd, count, 4); }
static void put_map(size_t count) { put_marked(0xdf, count, 4); }
static uint8_t *put_room(size_t size) {
    put_marked(0xc6, size, 4);
    return extend(&out, size);
}
static void put_bytes(const void *bytes, size_t size) { bytes ? (void)memcpy(put_room(size), bytes, size) : put_nil(); }
static void put_text(const char *text) { put_bytes(text, text ? strlen(text) : 0); }
static void put_string(const char *text) {
    size_t size = strlen(text);
    put_marked(0xd9, size, 1);
    memcpy(extend(&out, size), text, size);
}

/* Reading trusts its input, which our own Python encoded. */
typedef struct { enum { NIL, NUMBER, BYTES, ARRAY } type; Word value; const uint8_t *bytes; } Item;

static Item take(const uint8_t **cursor) {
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
static Word take_number(const uint8_t **cursor) { return take(cursor).value; }
static void skip(const uint8_t **cursor) {
    Item item = take(cursor);
    for (Word i = 0; item.type == ARRAY && i < item.value; i++) skip(cursor);
}

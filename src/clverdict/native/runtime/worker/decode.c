#include "decode.h"
#include "addresses.h"
#include "memory.h"

Object *chosen_platform, *chosen_device;
static Buffer by_id, scratch_blocks; /* both of pointers */

void remember(Object *object) {
    if (!object) return;
    size_t end = ((size_t)object->id + 1) * sizeof object, more = end > by_id.used ? end - by_id.used : 0;
    memset(extend(&by_id, more), 0, more);
    ((Object **)by_id.bytes)[object->id] = object;
}

static void *handle_for(Word id, int kind) {
    if (id >= FIRST_DEVICE_ID && id >> 32 == 0) return kind == PLATFORM ? chosen_platform : chosen_device;
    return id && id < by_id.used / sizeof(Object *) ? ((Object **)by_id.bytes)[id] : NULL;
}

/* Zeros, and a few more. */
static void *scratch(size_t size) {
    void *block = calloc(size + 16, 1);
    append(&scratch_blocks, &block, sizeof block);
    return block;
}
static void *scratch_copy(const void *bytes, size_t size) { return memcpy(scratch(size), bytes, size); }
static void *scratch_pointer(void *value) { return scratch_copy(&value, sizeof value); }
static void *text_of(Item item) { return item.type == NIL ? NULL : scratch_copy(item.bytes, (size_t)item.value); }

void free_arguments(void) {
    for (size_t i = 0; i < scratch_blocks.used / sizeof(void *); i++) free(((void **)scratch_blocks.bytes)[i]);
    scratch_blocks.used = 0;
}

Recorded take_data(const uint8_t **cursor) {
    Recorded data;
    take(cursor);
    data.content = take(cursor);
    data.address = take_number(cursor);
    skip(cursor);
    return data;
}

static void *take_list(const uint8_t **cursor, const Field *field, size_t count) {
    void **list = scratch(count * sizeof(Word));
    for (size_t i = 0; i < count; i++) {
        Item item = take(cursor);
        bool is_platform = field->kind == P_CONTEXT_PROPERTIES && i % 2 && WORD(list[i - 1]) == ContextInfo_PLATFORM;
        switch (field->kind) {
        case P_HANDLES: list[i] = handle_for(item.value, field->of); break;
        case P_ADDRESSES: list[i] = translate(item.value, 0); break;
        case P_NAMES: list[i] = text_of(item); break;
        case P_PROPERTIES: ((Word *)list)[i] = item.value; break;
        case P_FORMAT: ((uint32_t *)list)[i] = (uint32_t)item.value; break;
        default: list[i] = is_platform ? chosen_platform : POINTER(item.value);
        }
    }
    return list;
}

static Shape *take_shape(const uint8_t **cursor, size_t count) {
    Word n[10] = {0};
    for (size_t i = 0; i < count; i++) n[i % 10] = take_number(cursor);
    Shape shape = {n[0], n[1], n[2], n[3], n[4], n[5], n[6], n[7], n[8], handle_for(n[9], MEM)};
    return scratch_copy(&shape, sizeof shape);
}

static void take_counted(Decoded *d, const Field *field, Item item, const uint8_t **cursor) {
    Counted *list = counted(&d->call, field);
    if (field->kind == P_ADDRESSES) d->addresses = *cursor;
    if (item.value) list->items = WORD(take_list(cursor, field, (size_t)item.value));
    list->count = item.type == NIL || (field->of == DEVICE && item.value) ? 1 : item.value;
}

static void take_program(Call *call, const Field *field, Item content) {
    Word text = WORD(scratch_pointer(text_of(content))), size = WORD(scratch_pointer(POINTER(content.value)));
    if (field->kind == P_STRINGS)
        ARG(call, source_count) = 1, ARG(call, source) = text, ARG(call, source_lengths) = size;
    else ARG(call, binary) = text, ARG(call, binary_sizes) = size;
}

static bool is_host_memory(const Field *field) {
    return field->kind == P_INITIAL || field->kind == P_SOURCE || field->kind == P_TARGET || field->kind == P_MAPPED;
}

static void take_field(Decoded *d, const Field *field, const uint8_t **cursor) {
    Call *call = &d->call;
    Word *word = &call->words[field->at];
    if (is_host_memory(field)) return (void)(d->data[field->at] = take_data(cursor));
    if (field->kind == P_STRINGS || field->kind == P_BINARIES)
        return take_program(call, field, take_data(cursor).content);
    Item item = take(cursor);
    switch (field->kind) {
    case P_HEADER:
        d->number = item.value;
        skip(cursor); /* the status */
        d->result = take_number(&(const uint8_t *){*cursor});
        skip(cursor), skip(cursor);
        break;
    case P_SCALAR:
    case P_SIGNED:
    case P_BLOCKING:
    case P_MAP_FLAGS: *word = item.value; break;
    case P_ADDRESS:
        d->address = item.value;
        *word = WORD(translate(item.value, 1) ?: translate(item.value, 0));
        break;
    case P_HANDLE: *word = WORD(handle_for(item.value, field->of)); break;
    case P_HANDLES:
    case P_ADDRESSES: take_counted(d, field, item, cursor); break;
    case P_NAMES:
        if (!item.value) break;
        /* fall through */
    case P_SIZES:
    case P_PROPERTIES:
    case P_CONTEXT_PROPERTIES:
    case P_FORMAT:
        if (item.type == ARRAY) *word = WORD(take_list(cursor, field, (size_t)item.value));
        break;
    case P_SHAPE:
        if (item.type == ARRAY) *word = WORD(take_shape(cursor, (size_t)item.value));
        break;
    case P_NEW_EVENT: *word = item.value ? WORD(&d->new_event) : 0; break;
    case P_OUT: *word = item.value ? WORD(scratch(sizeof(Word))) : 0; break;
    case P_ARGUMENT:
        if (item.type == NUMBER) {
            ARG(call, size) = sizeof(void *);
            *word = WORD(scratch_pointer(handle_for(item.value, MEM)));
            break;
        }
        /* fall through */
    case P_BYTES: relocate(item, 0); /* fall through */
    case P_TEXT: *word = WORD(text_of(item)); break;
    case P_ANSWER:
    case P_ROOM:
        ARG(call, answered) = WORD(scratch(sizeof(Word)));
        if ((int64_t)item.value < 0) break;
        ARG(call, room) = item.value;
        ARG(call, answer) = WORD(scratch((size_t)item.value * sizeof(Word)));
    }
}

/* Writes what the host had written into the mapping that the call closes. */
static void fill_mapping(Call *call, Recorded data) {
    const Mapping *m = mapping_closed_by(call);
    relocate(data.content, data.address);
    if (m) scatter(m->region.base, m->region.extent, data.content.bytes, (size_t)data.content.value);
    if (call->spec->id != EnqueueSVMUnmap) remove_moved(data.address, false);
}

void decode(Decoded *d, const Spec *spec, const uint8_t *cursor) {
    Call *call = &d->call;
    *d = (Decoded){{spec}};
    EACH_FIELD(field, call) take_field(d, field, &cursor);
    EACH_FIELD(field, call) { /* these need the other arguments */
        if (!is_host_memory(field)) continue;
        Recorded data = d->data[field->at];
        call->words[field->at] = WORD(translate(data.address, 1));
        if (field->kind == P_MAPPED) fill_mapping(call, data);
        else call->words[field->at] = WORD(host_memory(call, field, data.address, data.content));
    }
}

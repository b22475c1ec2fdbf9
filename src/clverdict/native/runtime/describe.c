#include "describe.h"
#include "link.h"
#include "settings.h"

enum { SHAPES = 1 << 12 };
static Word vouched[SHAPES], generation = 1;

void vouch_for(Word shape) { vouched[shape % SHAPES] = shape; }
void forget_shapes(void) { generation++; }

/* These three put what is part of the shape. */
static void put_number(Frame *f, Word value) {
    f->shape = mix(f->shape, value);
    put_uint(value);
}
static void put_handle(Frame *f, void *handle) {
    Object *object = ours(handle);
    f->shape = mix(f->shape, object && object->kind == EVENT && object->references ? 1 : WORD(handle));
    put_int(id_of(handle));
}
static bool put_list(Frame *f, bool is_valid, size_t count) {
    f->shape = mix(f->shape, is_valid ? count : ~(Word)0);
    is_valid ? put_array(count) : put_nil();
    return is_valid;
}

char *joined_source(const Call *call, size_t *size) {
    const char **strings = PTR(call, source);
    const size_t *lengths = PTR(call, source_lengths);
    Buffer text = {0};
    if (!strings || !ARG(call, source_count)) return NULL;
    for (Word i = 0; i < ARG(call, source_count); i++)
        if (!strings[i]) return NULL;
    extend(&text, 1), text.used = 0;
    for (Word i = 0; i < ARG(call, source_count); i++)
        append(&text, strings[i], lengths && lengths[i] ? lengths[i] : strlen(strings[i]));
    *size = text.used;
    append(&text, "", 1);
    return (char *)text.bytes;
}

static void put_counted(Frame *f, const Field *field) {
    Counted list = *counted(f->call, field);
    void **items = POINTER(list.items);
    if (!put_list(f, !items == !list.count, (size_t)list.count)) return;
    for (Word i = 0; i < list.count; i++)
        field->kind == P_HANDLES ? put_handle(f, items[i]) : put_number(f, WORD(items[i]));
}

static void put_context_properties(Frame *f, void **list) {
    size_t count = 0;
    while (list && list[count]) count += 2;
    if (!put_list(f, list, count)) return;
    for (size_t i = 0; i < count; i++) {
        if (i % 2 && WORD(list[i - 1]) == ContextInfo_PLATFORM) put_handle(f, list[i]);
        else put_number(f, WORD(list[i]));
    }
}

static void put_shape(Frame *f, const Shape *s) {
    if (!put_list(f, s, 10)) return;
    Word numbers[] = {s->type,      s->width,       s->height, s->depth,  s->layers,
                      s->row_pitch, s->slice_pitch, s->levels, s->samples};
    for (int i = 0; i < 9; i++) put_number(f, numbers[i]);
    put_handle(f, s->buffer);
}

static void put_host_memory(Frame *f, const Field *field, uint8_t *host) {
    const Allocation *allocation = field->kind == P_INITIAL ? NULL : allocation_at(host);
    Extent e = allocation && allocation->in_place ? span(0) : extent_of(f->call, field);
    f->shape = mix(f->shape, bytes_in(e) ? !host : WORD(host));
    if (host && bytes_in(e) && !f->receives) f->host = host, f->extent = e, f->receives = field->kind == P_TARGET;
    put_data(host, field->kind == P_TARGET ? span(0) : e);
}

static void put_field(Frame *f, const Field *field) {
    const Call *call = f->call;
    Word word = call->words[field->at];
    void *p = POINTER(word);
    size_t count = 0;
    switch (field->kind) {
    case P_SCALAR:
    case P_BLOCKING:
    case P_MAP_FLAGS:
    case P_ADDRESS: return put_number(f, word);
    case P_SIGNED: return put_int((int32_t)word);
    case P_HANDLE: return put_handle(f, p);
    case P_HANDLES:
    case P_ADDRESSES: return put_counted(f, field);
    case P_NEW_EVENT:
    case P_OUT: return put_bool(p);
    case P_OPAQUE: return put_nil();
    case P_TEXT: return put_text(p);
    case P_NAMES:
        count = (size_t)ARG(call, headers_count);
        if (put_list(f, !p == !count, count))
            for (size_t i = 0; i < count; i++) put_text(((char **)p)[i] ?: "");
        return;
    case P_SIZES:
        count = extent_of(call, field).width;
        if (put_list(f, p, count))
            for (size_t i = 0; i < count; i++) put_number(f, ((size_t *)p)[i]);
        return;
    case P_ARGUMENT:
        if (p && ARG(call, size) == sizeof p && ours(*(void **)p)) return put_handle(f, *(void **)p);
        /* fall through */
    case P_BYTES:
        f->shape = mix(f->shape, !p);
        count = extent_of(call, field).width;
        return put_bytes(p, readable(p, span(count)) ? count : 0);
    case P_PROPERTIES:
        while (p && ((Word *)p)[count]) count += 2;
        if (put_list(f, p, count))
            for (size_t i = 0; i < count; i++) put_number(f, ((Word *)p)[i]);
        return;
    case P_CONTEXT_PROPERTIES: return put_context_properties(f, p);
    case P_FORMAT:
        if (put_list(f, p, 2)) put_number(f, ((Format *)p)->order), put_number(f, ((Format *)p)->channel);
        return;
    case P_SHAPE: return put_shape(f, p);
    case P_CALLBACK: return put_number(f, !!p | !!ARG(call, callback_data) << 1);
    case P_ANSWER: return put_int(ARG(call, answer) ? (int64_t)(word & INT64_MAX) : -1);
    case P_ROOM: return put_int(ARG(call, answer) ? (int64_t)word : ARG(call, answered) ? -1 : -2);
    case P_STRINGS:
        p = joined_source(call, &count);
        put_array(1);
        put_bytes(p, count);
        return free(p);
    case P_BINARIES: { /* the first device's stands for all */
        const size_t *sizes = PTR(call, binary_sizes);
        void **binaries = PTR(call, binary);
        put_array(1);
        return ARG(call, devices_count) && sizes && binaries && *sizes ? put_bytes(*binaries, *sizes) : put_nil();
    }
    case P_MAPPED: {
        const Mapping *m = mapping_closed_by(call);
        return put_data(p, m && m->is_written ? m->region.extent : span(0));
    }
    case P_INITIAL:
    case P_SOURCE:
    case P_TARGET: return put_host_memory(f, field, p);
    }
}

/* A posted call cannot be asked for its stack. So only a long run counts all transfers inside a buffer as one shape. */
static bool is_any_range(const Frame *f) {
    enum { LONG_RUN = 2048 };
    if (f->number < LONG_RUN || (f->spec->id != EnqueueReadBuffer && f->spec->id != EnqueueWriteBuffer)) return false;
    const Object *mem = ours(PTR(f->call, mem));
    Word size = ARG(f->call, size);
    return mem && size && size <= mem->size && ARG(f->call, offset) <= mem->size - size;
}

/* The fields that every call has. Returns where the message says whether it is posted. */
static size_t put_header(const Frame *f) {
    put_uint(f->number);
    put_nil(); /* the status */
    f->made ? put_uint(WORD(f->made)) : put_nil();
    put_bool(false);
    return message.used - 1;
}

void send_call(Frame *f) {
    enum { HEADER_FIELDS = 4 };
    const Call *call = f->call;
    bool any_range = is_any_range(f);
    size_t posted_at = 0;
    f->shape = mix(any_range, WORD(f->spec));
    begin_record(f->spec->name, f->spec->field_count - 1u + HEADER_FIELDS);
    EACH_FIELD(field, call) {
        const Word *word = &call->words[field->at];
        if (field->kind == P_HEADER) posted_at = put_header(f);
        else if (any_range && (word == &ARG(call, offset) || word == &ARG(call, size))) put_uint(*word);
        else put_field(f, field);
    }
    f->shape = mix(f->shape, generation);
    f->posted = settings.remote && vouched[f->shape % SHAPES] == f->shape;
    message.bytes[posted_at] += f->posted; /* false becomes true */
    end_record();
}

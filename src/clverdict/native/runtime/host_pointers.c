#include "host_pointers.h"
#include "link.h"
#include "settings.h"

static Buffer unguarded; /* the numbers of those that have been in use since the last wait */

void add_host_pointer(Object *mem, Extent e) {
    HostPointer *h = ADD_REGION(&host_pointers, HostPointer, {mem->host, e, mem->id}, .is_guarded = true);
    hash_by_page(&h->region, &h->hashes, false);
    resample(h);
    rehash(&h->region, &h->hashes);
    mem->lender = mem->id;
}

static void remove_host_pointer(HostPointer *h) {
    free_hashes(&h->hashes);
    remove_region(&host_pointers, h);
}

void release_host_pointer(const Object *mem) {
    HostPointer *h = numbered(&host_pointers, mem->id);
    if (!h) return;
    if (!settings.remote) return remove_host_pointer(h);
    h->is_released = true, h->watch.spells = 0; /* commands may use it until the next wait */
    unguard(h);
    stop_tracking(&h->hashes);
}

void unguard(HostPointer *h) {
    if (h->is_guarded) append(&unguarded, &h->region.number, sizeof(Word));
    h->is_guarded = false;
}

void guard_host_pointers(void) {
    for (size_t at = 0; at < unguarded.used; at += sizeof(Word)) {
        HostPointer *h = numbered(&host_pointers, *(Word *)(unguarded.bytes + at));
        if (h && h->is_released) remove_host_pointer(h);
        else if (h) rehash(&h->region, &h->hashes), h->is_guarded = true;
    }
    unguarded.used = 0;
}

/* Freeing the memory changes one of its ends. */
bool resample(HostPointer *h) {
    enum { END = 2048 };
    const uint8_t *base = h->region.base;
    size_t size = h->region.extent.width, part = least(size, END);
    Word before = h->hash_of_ends;
    bool looks = settings.remote && os_mapped(base, size);
    h->hash_of_ends = looks ? hash_bytes(hash_bytes(1, base, part), base + size - part, part) : 0;
    return h->hash_of_ends != before;
}

void sample_host_pointers(void) {
    enum { SAMPLED = 8 };
    EACH_RECENT(HostPointer, h, &host_pointers, SAMPLED)
        if (resample(h)) note("Touched", h->region.number);
}

void set_argument(Object *kernel, Word index, Object *mem) {
    if (mem && !mem->lender) mem = NULL;
    if (index >= kernel->argument_room && mem) {
        uint32_t room = (uint32_t)index + 8;
        kernel->arguments = realloc(kernel->arguments, room * sizeof mem);
        while (kernel->argument_room < room) kernel->arguments[kernel->argument_room++] = NULL;
    }
    if (index < kernel->argument_room) kernel->arguments[index] = mem;
}

/* `source` is the host memory that the command takes data from, if any. */
static void note_used(const Object *mem, Word source) {
    HostPointer *h = mem && mem->kind == MEM && mem->lender ? numbered(&host_pointers, mem->lender) : NULL;
    if (!h || !h->is_guarded) return;
    bool hands_over = source >= h->region.start && source < h->region.end;
    if (!hands_over && rehash(&h->region, &h->hashes)) note("Touched", h->region.number);
    EACH_IN_RANGE(HostPointer, other, &host_pointers, h->region.start, h->region.end) unguard(other);
}

void note_all_used(Call *call) {
    Word source = 0;
    if (!host_pointers.count) return;
    EACH_FIELD(field, call)
        if (field->kind == P_SOURCE) source = call->words[field->at];
    EACH_FIELD(field, call) {
        const Object *named = field->kind == P_HANDLE ? ours(POINTER(call->words[field->at])) : NULL;
        note_used(named, source);
        for (uint32_t i = 0; named && i < named->argument_room; i++) note_used(named->arguments[i], 0);
    }
    void **mems = PTR(call, mems);
    for (Word i = 0; mems && i < ARG(call, mems_count); i++) note_used(ours(mems[i]), 0);
}

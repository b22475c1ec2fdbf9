#include "changes.h"
#include "link.h"
#include "objects.h"

enum {
    LEAST_TRACKED = 8 * PAGE,
    MOST_TRACKED = 4096
}; /* each splits a mapping of the system's, and those are limited */
static Regions tracked;

Word hash_bytes(Word seed, const uint8_t *bytes, size_t size) {
    Word lanes[4] = {seed, 1, 2, 3}, words[4];
    for (; size >= sizeof words; size -= sizeof words, bytes += sizeof words) {
        memcpy(words, bytes, sizeof words);
        for (int i = 0; i < 4; i++) lanes[i] = mix(lanes[i], words[i]);
    }
    while (size--) lanes[0] = mix(lanes[0], *bytes++);
    return mix(mix(mix(mix(1, lanes[0]), lanes[1]), lanes[2]),
               lanes[3]); /* in turn, so that equal lanes do not cancel */
}

void hash_by_page(const Region *r, Hashes *hashes, bool is_fresh) {
    static uint8_t zeros[PAGE];
    size_t size = reach(r->extent), pages = pages_under(r) / PAGE;
    if (!size || size != bytes_in(r->extent) || !(hashes->by_page = calloc(pages, sizeof(Word)))) return;
    for (size_t i = 0; is_fresh && i < pages; i++) {
        bool is_last = i + 1 == pages;
        hashes->by_page[i] =
            i && !is_last ? hashes->by_page[0] : hash_bytes(0, zeros, is_last ? size - i * PAGE : PAGE);
    }
    /* A device other than the processor writes unseen, and its driver may not bear a change of protection. */
    if (size < LEAST_TRACKED || tracked.count >= MOST_TRACKED || any_device_apart) return;
    if (any_overlap(&tracked, r)) return;         /* each write is told only once */
    uint8_t *first = page_of(r->base + PAGE - 1); /* of the pages that it shares with no neighbour */
    size_t inner_size = (size_t)(page_of(r->base + size) - first);
    if (os_track_writes(first, inner_size, is_fresh))
        hashes->tracked = ADD_REGION(&tracked, Region, first, span(inner_size), r->number);
}

void stop_tracking(Hashes *hashes) {
    if (!hashes->tracked) return;
    os_stop_tracking(hashes->tracked->base, hashes->tracked->extent.width);
    remove_region(&tracked, hashes->tracked);
    hashes->tracked = NULL;
}

void free_hashes(Hashes *hashes) {
    stop_tracking(hashes);
    free(hashes->by_page);
}

typedef struct {
    const uint8_t *first_page;
    Word *hashes;
    const char *record;
    uint8_t *from, *to; /* the changed pages that have not been sent */
    bool any;
} Changes;

static void send_changes(Changes *c) {
    if (c->record && c->to > c->from) {
        begin_record(c->record, 1);
        put_data(c->from, span((size_t)(c->to - c->from)));
        end_record();
    }
    c->from = c->to = NULL;
}

static void rehash_pages(void *changes, uint8_t *from, uint8_t *to) {
    enum { LONGEST_RUN = 1 << 28 };
    Changes *c = changes;
    for (uint8_t *next; from < to; from = next) {
        next = page_of(from) + PAGE < to ? page_of(from) + PAGE : to;
        Word *known = c->hashes + (size_t)(from - c->first_page) / PAGE,
             hash = hash_bytes(0, from, (size_t)(next - from));
        if (hash == *known) continue;
        if (from != c->to || c->to - c->from >= LONGEST_RUN) send_changes(c), c->from = from;
        *known = hash, c->to = next, c->any = true;
    }
}

void rehash_part(const Region *r, Hashes *hashes, uint8_t *from, uint8_t *to) {
    rehash_pages(&(Changes){page_of(r->base), hashes->by_page}, from, to);
}

bool note_changes(const Region *r, Hashes *hashes, const char *record) {
    Changes c = {page_of(r->base), hashes->by_page, record};
    uint8_t *end = r->base + reach(r->extent);
    if (any_device_apart) stop_tracking(hashes);
    if (hashes->tracked) {
        uint8_t *from = hashes->tracked->base, *to = from + hashes->tracked->extent.width;
        rehash_pages(&c, r->base, from);
        if (os_each_written(from, to, rehash_pages, &c)) rehash_pages(&c, to, end);
        else stop_tracking(hashes);
    }
    if (!hashes->tracked) rehash_pages(&c, r->base, end);
    send_changes(&c);
    return c.any;
}

bool rehash(const Region *r, Hashes *hashes) {
    Word before = hashes->whole;
    hashes->whole = 0;
    if (!readable(r->base, r->extent)) return before != 0;
    if (hashes->by_page) {
        hashes->whole = 1;
        return note_changes(r, hashes, NULL) || !before;
    }
    EACH_ROW(row, r->base, r->extent) hashes->whole = hash_bytes(hashes->whole, row, r->extent.width);
    return hashes->whole != before;
}

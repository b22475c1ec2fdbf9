#include "addresses.h"
#include "link.h"
#include "memory.h"

enum { GUARD = 64 };

/* Memory that we have allocated. Like a moved region, it is found under its recorded address, which is its number. */
typedef struct {
    Region region;
    void *pages;
    size_t page_bytes;
    Word last_call; /* that used it again */
    bool backs_object;
} Placed;

static Regions moved_mappings, moved_svm, placed;
static Word calls;
static Placed *guarded; /* the fresh destination of this call, if it is a blocking read */
static Extent guarded_extent;

/* The newest that holds all of this. */
static void *holding(Regions *set, Word address, size_t size) {
    Region *found = NULL;
    EACH_IN_RANGE(Region, r, set, address + size - 1, address + 1)
        if (!found || r->serial > found->serial) found = r;
    return found;
}

static uint8_t *moved_to(const Region *r, Word recorded) { return r->base + (recorded - r->number); }

void add_moved(Word recorded, void *base, size_t size, bool is_svm) {
    add_region_at(is_svm ? &moved_svm : &moved_mappings, &(Region){base, span(size), recorded}, sizeof(Region),
                  recorded);
}

void remove_moved(Word recorded, bool is_svm) {
    Regions *set = is_svm ? &moved_svm : &moved_mappings;
    Region *r = holding(set, recorded, 1);
    if (r) remove_region(set, r);
}

void *translate(Word recorded, size_t size) {
    const Region *r = holding(&moved_svm, recorded, size) ?: holding(&moved_mappings, recorded, size);
    return r ? moved_to(r, recorded) : NULL;
}

void relocate(Item bytes, Word recorded) {
    if (!moved_svm.count || !bytes.bytes) return;
    for (size_t at = (size_t)-recorded % sizeof(void *); at + sizeof(void *) <= bytes.value; at += sizeof(void *)) {
        uintptr_t word;
        memcpy(&word, bytes.bytes + at, sizeof word);
        const Region *r = word >= PAGE ? holding(&moved_svm, word, 1) ?: holding(&moved_svm, word, 0) : NULL;
        if (r) memcpy((uint8_t *)bytes.bytes + at, &(uint8_t *){moved_to(r, word)}, sizeof word);
    }
}

/* The nth address that is like the recorded one. */
static Word alike(Word recorded, size_t n) {
    if (sizeof(void *) == 8) return (recorded & 0xffffffffu) + ((Word)(n + 16) << 32);
    return (recorded & 0x80000000u) | ((recorded + ((Word)n << 21)) & 0x7fffffffu);
}

static Placed *place(Word recorded, size_t size) {
    enum { TRIES = 1024, MOST_APART = 1 << 14 }; /* the system limits a process's separate mappings */
    static size_t last;                          /* neighbours share a page, so each needs another step */
    size_t lead = PAGE + (size_t)recorded % PAGE, total = lead + size + GUARD;
    uint8_t *pages = NULL;
    for (int i = 0; i < TRIES && !pages && placed.count < MOST_APART; i++) {
        Word wanted = alike(recorded, i ? ++last % MOST_APART : 0);
        if (wanted > lead) pages = os_pages(POINTER(wanted - lead), total);
    }
    if (!pages && !(pages = os_pages(NULL, total))) {
        fputs("the worker is out of memory\n", stderr);
        exit(2);
    }
    return add_region_at(&placed, &(Placed){{pages + lead, span(size), recorded}, pages, total}, sizeof(Placed),
                         recorded);
}

static bool free_if_unused(Placed *p) {
    Word start = WORD(p->region.base);
    if (p->backs_object || p->last_call == calls ||
        next_overlap(&transfers, start, start + p->region.extent.width, NULL))
        return false;
    os_free_pages(p->pages, p->page_bytes);
    remove_region(&placed, p);
    return true;
}

static uint8_t *placed_memory(const Call *call, const Field *field, Word recorded, size_t size) {
    Placed *p;
    while ((p = holding(&placed, recorded, size)) && free_if_unused(p)) continue;
    if (!p || (field->kind == P_INITIAL && !p->backs_object)) {
        p = place(recorded, size);
        p->backs_object = field->kind == P_INITIAL && ARG(call, flags) & MemFlag_USE_HOST_PTR;
        if (field->kind == P_TARGET && ARG(call, blocking)) {
            guarded = p, guarded_extent = extent_of(call, field);
            memset(p->region.base - GUARD, POISON, size + 2 * GUARD);
        }
    }
    p->last_call = calls;
    return moved_to(&p->region, recorded);
}

void *host_memory(const Call *call, const Field *field, Word recorded, Item content) {
    Extent e = extent_of(call, field);
    /* An image's initial memory has whole pitches, also after the last row, and drivers do read that far. */
    size_t size = (field->kind == P_INITIAL ? full_reach(e) : reach(e)) ?: 1;
    if (!recorded) return NULL;
    uint8_t *base = translate(recorded, size) ?: placed_memory(call, field, recorded, size);
    EACH_OVERLAP(Transfer, t, &transfers, base, span(1)) { /* an earlier read may be still to supply these bytes */
        const Region *r = &t->region;
        if (t->receives && r->base <= base && base + size <= r->base + reach(r->extent)) return base;
    }
    relocate(content, recorded);
    scatter(base, e, content.bytes, (size_t)content.value);
    return base;
}

static void check_guards(Word number) {
    uint8_t *base = guarded->region.base;
    EACH_ROW(row, base, guarded_extent) memset(row, POISON, guarded_extent.width);
    for (int64_t at = -GUARD; at < (int64_t)guarded->region.extent.width + GUARD; at++) {
        if (base[at] == POISON) continue;
        os_lock();
        begin_record("Stray", 2);
        put_uint(number);
        put_int(at);
        end_record();
        return os_unlock();
    }
}

/* While much memory is in use, freeing the rest is worth doing only now and then. */
void end_call(Word number, bool succeeded) {
    static Word last_sweep;
    if (guarded && succeeded) check_guards(number);
    guarded = NULL;
    if (16 * (++calls - last_sweep) < placed.count) return;
    last_sweep = calls;
    EACH_REGION(Placed, p, &placed) free_if_unused(p);
}

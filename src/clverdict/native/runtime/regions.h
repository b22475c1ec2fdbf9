/* Sets of regions of memory. Finding one by its address or its number takes no walk through the rest.
 *
 * A set holds one type of structure, which begins with a `Region`. The functions give and take that type. */
#pragma once
#include "extents.h"

typedef struct Region {
    uint8_t *base;
    Extent extent;
    Word number;
    /* Its places in its set: in a list by age, in a table by number, and in a treap by address. */
    struct Region *older, *newer, *same_bucket, *below[2];
    Word start, end, serial;
    Word furthest; /* the highest end below it, or its own */
} Region;

enum { NUMBER_BUCKETS = 1 << 14 };
typedef struct {
    Region *newest, *oldest, *root, *buckets[NUMBER_BUCKETS];
    size_t count;
    Word serials;
} Regions;

/* Adds a copy of the structure, which is found under the addresses from `start` on. */
void *add_region_at(Regions *set, const void *structure, size_t size, Word start);
#define ADD_REGION(set, Type, ...) \
    ({ \
        Type added = {__VA_ARGS__}; \
        (Type *)add_region_at(set, &added, sizeof added, WORD(((Region *)&added)->base)); \
    })
/* The caller frees it. */
void *take_region(Regions *set, void *member);
static inline void remove_region(Regions *set, void *member) { free(take_region(set, member)); }
/* It stays in its set, and covers no memory. */
void empty_region(Regions *set, void *member);

void *numbered(Regions *set, Word number);
/* The first that overlaps the range and lies after `last`, which may be NULL. */
void *next_overlap(Regions *set, Word start, Word end, const void *last);
static inline void *region_at(Regions *set, const void *address) {
    return next_overlap(set, WORD(address), WORD(address) + 1, NULL);
}
static inline bool any_overlap(Regions *set, const Region *r) { return next_overlap(set, r->start, r->end, NULL); }

/* The pages that a region's bytes lie on. */
static inline size_t pages_under(const Region *r) {
    return whole_pages((size_t)(r->base - page_of(r->base)) + full_reach(r->extent));
}

/* The body of each loop may remove `r`, and no other. */
#define EACH_IN_RANGE(Type, r, set, from, to) \
    for (Type *r = next_overlap(set, from, to, NULL), *r##_next; \
         r && (r##_next = next_overlap(set, from, to, r), true); r = r##_next)
#define EACH_OVERLAP(Type, r, set, base, e) EACH_IN_RANGE(Type, r, set, WORD(base) + (e).offset, WORD(base) + reach(e))
/* From the newest on. */
#define EACH_REGION(Type, r, set) \
    for (Type *r = (Type *)(set)->newest, *r##_next; r && (r##_next = (Type *)((Region *)r)->older, true); r = r##_next)
/* Only so many of the newest. Its body removes none. */
#define EACH_RECENT(Type, r, set, most) \
    for (int r##_left = (most); r##_left; r##_left = 0) \
        for (Type *r = (Type *)(set)->newest; r && r##_left--; r = (Type *)((Region *)r)->older)

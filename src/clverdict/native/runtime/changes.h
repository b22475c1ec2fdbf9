/* Finds out whether a region's bytes have changed, and which, by hashes.
 *
 * A region that lives long has a hash for each page. If the system notes which pages are written, only those are
 * hashed again, so the cost follows what was written; the answer is the same either way. */
#pragma once
#include "regions.h"

typedef struct {
    Word whole;      /* 0 if the memory could not be read */
    Word *by_page;   /* or NULL */
    Region *tracked; /* the pages whose writes the system notes, or NULL */
} Hashes;

Word hash_bytes(Word seed, const uint8_t *bytes, size_t size);
/* Updates the hashes, and says whether they changed. */
bool rehash(const Region *r, Hashes *hashes);

/* `is_fresh`: it lies in noting pages that are still zero. Otherwise all of it counts as changed, the first time. */
void hash_by_page(const Region *r, Hashes *hashes, bool is_fresh);
/* These two are for hashes by page. The first sends each run of changed pages in such a record, if one is named. */
bool note_changes(const Region *r, Hashes *hashes, const char *record);
void rehash_part(const Region *r, Hashes *hashes, uint8_t *from, uint8_t *to);
void stop_tracking(Hashes *hashes);
void free_hashes(Hashes *hashes);

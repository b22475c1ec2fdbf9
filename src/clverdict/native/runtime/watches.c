#include "watches.h"
#include "settings.h"

enum { WIDEST_READ = 128 };
typedef enum { FIRST, LAST, MIDDLE, PLACES } Place;

typedef struct {
    Region region;
    Watch watch;
} Lapsed;

/* What one register watches. */
typedef struct {
    int loan;
    Word number;
    bool near_edge;      /* there the string functions read past a neighbour, and `free` writes */
    const uint8_t *word; /* around the byte, if its value matters */
    Word before;
} Sample;

static Regions lapsed;
static int spells_left = 2048; /* each costs about 20 microseconds */
static Word activity, activity_at_start;
static OsWatchpoint points[OS_WATCHPOINTS];
static Sample samples[OS_WATCHPOINTS];
static bool were_set;
static __thread int in_use;

bool has_spells_left(void) { return spells_left > 0; }
void note_activity(void) { activity++; }
void forget_watches(void) { in_use = spells_left = 0; }

void watch_lapsed(uint8_t *base, Extent e, int loan, Word number) {
    if (!has_spells_left()) return;
    ADD_REGION(&lapsed, Lapsed, {base, e, number}, watch_for(loan, SPELLS));
    if (lapsed.count > MOST_WATCHED) remove_region(&lapsed, lapsed.oldest);
}

void forget_lapsed(int loan) {
    EACH_REGION(Lapsed, r, &lapsed)
        if (r->watch.loan == loan) r->watch.spells = 0;
}

void forget_lapsed_in(uint8_t *base, Extent e) {
    EACH_OVERLAP(Lapsed, r, &lapsed, base, e) r->watch.spells = 0;
}

/* The first thread to ask gets them. */
static bool has_registers(void) {
    static bool were_opened;
    static __thread bool are_here;
    if (!were_opened && !(are_here = os_open_watchpoints())) spells_left = 0;
    were_opened = true;
    return are_here;
}

Extent padded(Extent e) {
    enum { ROW_ALIGNMENT = 64, ALWAYS_TIGHT = 256 }; /* rows of such a length are left as they are */
    if (e.rows < 2 || e.width % ALWAYS_TIGHT == 0 || !bytes_in(e) || spells_left < SPELLS || !has_registers()) return e;
    return box(e.width, e.rows, e.slices, (e.width + ROW_ALIGNMENT) & -(size_t)ROW_ALIGNMENT, 0);
}

/* Telling a read from a write takes a second register. A driver may have freed a closed mapping, and the application
 * have been given its memory anew; so there too only a read counts, of what the mapping held. */
static bool only_reads_count(int loan) {
    return loan == Loan_DISCARDED_MAPPING || loan == Loan_HOST_POINTER ||
           (loan == Loan_CLOSED_MAPPING && !settings.remote);
}

static void add_sample(const Region *r, int loan, Place place) {
    Extent e = r->extent;
    const uint8_t *first = r->base + e.offset, *last = r->base + reach(e) - 1;
    const uint8_t *byte = place == FIRST ? first : place == LAST ? last : first + e.width / 2;
    if (loan == Loan_ROW_PADDING && place == MIDDLE) return;
    if (loan == Loan_ROW_PADDING && place == FIRST) byte = first + e.width;
    bool compares = only_reads_count(loan) || loan == Loan_UNFILLED_MAPPING;
    int wanted = only_reads_count(loan) ? 2 : 1;
    if (in_use + wanted > OS_WATCHPOINTS || (compares && (place == MIDDLE || e.width < sizeof(Word)))) return;
    Sample sample = {loan, r->number, .near_edge = place != MIDDLE || e.width < 2 * WIDEST_READ};
    if (compares) {
        sample.word = place == FIRST ? first : last + 1 - sizeof(Word);
        sample.before = os_peek(sample.word, sizeof(Word));
    }
    for (int i = 0; i < wanted; i++, in_use++) {
        points[in_use] = (OsWatchpoint){byte, .writes_only = i > 0};
        samples[in_use] = sample;
    }
}

typedef struct {
    const Region *regions[OS_WATCHPOINTS];
    Watch *watches[OS_WATCHPOINTS];
    int count;
} Chosen;

static void consider(Chosen *chosen, const Region *r, Watch *watch) {
    if (chosen->count == OS_WATCHPOINTS || !watch->spells || !bytes_in(r->extent)) return;
    chosen->regions[chosen->count] = r;
    chosen->watches[chosen->count++] = watch;
}

static Chosen choose(void) {
    Chosen chosen = {0};
    if (!has_spells_left()) return chosen;
    EACH_RECENT(Transfer, r, &transfers, MOST_WATCHED) consider(&chosen, &r->region, &r->watch);
    EACH_RECENT(Mapping, r, &mappings, MOST_WATCHED) consider(&chosen, &r->region, &r->watch);
    EACH_RECENT(Lapsed, r, &lapsed, MOST_WATCHED) consider(&chosen, &r->region, &r->watch);
    EACH_RECENT(HostPointer, r, &host_pointers, MOST_WATCHED) consider(&chosen, &r->region, &r->watch);
    EACH_RECENT(Allocation, r, &allocations, MOST_WATCHED) consider(&chosen, &r->region, &r->watch);
    return chosen;
}

bool wants_watching(void) { return choose().count; }

void start_watching(void) {
    os_lock();
    Chosen chosen = in_use ? (Chosen){0} : choose();
    if (chosen.count && has_registers()) {
        spells_left--, activity_at_start = activity;
        for (int i = 0; i < chosen.count; i++) chosen.watches[i]->spells--;
        for (Place place = FIRST; place < PLACES; place++)
            for (int i = 0; i < chosen.count; i++) add_sample(chosen.regions[i], chosen.watches[i]->loan, place);
        if (!(were_set = os_set_watchpoints(points, in_use))) spells_left = 0;
    }
    os_unlock();
}

static bool is_unchanged(const Sample *s) { return os_peek(s->word, sizeof(Word)) == s->before; }

/* Whether a region's start was touched and its end was not, which is all the evidence that two kinds of loan have. */
static bool stops_short(int start, int end, const Mapping *closing) {
    if (!points[start].hit || points[end].hit) return false;
    if (samples[start].loan == Loan_ROW_PADDING) return true;
    bool closes = closing && closing->region.number == samples[end].number;
    return closes && !is_unchanged(&samples[start]) && samples[end].before && is_unchanged(&samples[end]);
}

static void judge_sample(int i, int count, const Mapping *closing) {
    const Sample *s = &samples[i];
    const OsWatchpoint *point = &points[i];
    if (s->loan == Loan_ROW_PADDING || s->loan == Loan_UNFILLED_MAPPING) {
        for (int end = i + 1; end < count; end++)
            if (samples[end].number == s->number && stops_short(i, end, closing))
                note_access(s->loan, s->number, points[end].byte, point->hit);
        return;
    }
    if (!point->hit || point->writes_only || (s->near_edge && os_may_be_c_library(point->hit))) return;
    bool counts = !only_reads_count(s->loan) ||
                  (!points[i + 1].hit && is_unchanged(s) && (s->before || s->loan == Loan_HOST_POINTER));
    if (counts) note_access(s->loan, s->number, point->byte, point->hit);
    else if (s->loan == Loan_CLOSED_MAPPING) note_access(Loan_CLOSED_OR_REUSED, s->number, point->byte, point->hit);
}

void stop_watching(const Mapping *closing) {
    int count = in_use;
    if (!count) return;
    in_use = 0;
    os_clear_watchpoints(points, count);
    for (int i = 0; i < count && were_set && activity == activity_at_start; i++) judge_sample(i, count, closing);
}

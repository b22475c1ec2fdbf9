#include "pages.h"

enum { MAX_OVERRUN = 1 << 20, MOST_QUARANTINED = 256, MAPPING_ALIGNMENT = 128 };

typedef struct {
    Region region;
    int loan;
    bool is_fresh;
} Quarantined;
static Regions quarantine;
static Word bytes_in_quarantine;

uint8_t *allocate_mapping(size_t size) {
    size_t aligned = (size + MAPPING_ALIGNMENT - 1) & -(size_t)MAPPING_ALIGNMENT;
    uint8_t *pages = os_noting_pages(PAGE + whole_pages(size) + MAX_OVERRUN);
    return pages ? pages + PAGE + whole_pages(size) - aligned : NULL;
}

void free_mapping(uint8_t *base, size_t size) {
    os_free_pages(page_of(base) - PAGE, PAGE + whole_pages(size) + MAX_OVERRUN);
}

/* The spare page keeps neighbours apart. */
void *allocate_svm(size_t size) { return size && size + PAGE > size ? os_noting_pages(size + PAGE) : NULL; }

bool are_fresh(const Region *r) { return !os_any_touched(page_of(r->base), pages_under(r)); }

bool check_fresh(const Region *r, bool *is_fresh, int loan) {
    bool touched = *is_fresh && !are_fresh(r);
    if (touched) note_access(loan, r->number, r->base, NULL);
    *is_fresh = false;
    return touched;
}

static bool any_set(const uint8_t *from, const uint8_t *to) {
    while (from < to && !*from) from++;
    return from < to;
}

void check_surroundings(const Mapping *m) {
    const Region *r = &m->region;
    uint8_t *first = page_of(r->base), *last = first + pages_under(r);
    bool before = os_any_touched(first - PAGE, PAGE) || any_set(first, r->base);
    if (before || os_any_touched(last, MAX_OVERRUN) || any_set(r->base + full_reach(r->extent), last))
        note_access(Loan_OUTSIDE_MAPPING, r->number, r->base, NULL);
}

/* What the application goes on using stays; and SVM is never reused, so that a stale pointer stays stale. */
static void leave_quarantine(Quarantined *q) {
    const Region *r = &q->region;
    bytes_in_quarantine -= pages_under(r) + MAX_OVERRUN;
    if (!check_fresh(r, &q->is_fresh, q->loan)) {
        if (q->loan == Loan_CLOSED_MAPPING) free_mapping(r->base, full_reach(r->extent));
        else os_abandon_pages(page_of(r->base), pages_under(r));
    }
    remove_region(&quarantine, q);
}

void enter_quarantine(const Region *gone, int loan, Word number) {
    os_renew_pages(page_of(gone->base), pages_under(gone));
    ADD_REGION(&quarantine, Quarantined, {gone->base, gone->extent, number}, loan, are_fresh(gone));
    bytes_in_quarantine += pages_under(gone) + MAX_OVERRUN;
    while (quarantine.count > MOST_QUARANTINED || bytes_in_quarantine > os_spare_bytes)
        leave_quarantine((Quarantined *)quarantine.oldest);
}

void check_all_pages(void) {
    EACH_REGION(Quarantined, q, &quarantine) check_fresh(&q->region, &q->is_fresh, q->loan);
    EACH_REGION(Allocation, a, &allocations) check_fresh(&a->region, &a->is_fresh, Loan_UNMAPPED_SVM);
    EACH_REGION(Mapping, m, &mappings) {
        check_fresh(&m->region, &m->is_fresh, Loan_PENDING_TRANSFER);
        if (m->is_ours) check_surroundings(m);
    }
}

void forget_pages(void) {
    EACH_REGION(Quarantined, q, &quarantine) remove_region(&quarantine, q);
    bytes_in_quarantine = 0;
    EACH_REGION(Allocation, a, &allocations) a->is_fresh = false;
}

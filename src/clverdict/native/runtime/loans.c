#include "loans.h"
#include "host_pointers.h"
#include "link.h"
#include "pages.h"
#include "settings.h"
#include "watches.h"

void note_lent(Word number, uint8_t *base, Extent e, bool receives) {
    forget_lapsed_in(base, e);
    EACH_OVERLAP(Allocation, a, &allocations, base, e) a->is_fresh = false, a->watch.spells = 0;
    EACH_OVERLAP(Mapping, m, &mappings, base, e)
        if (m->region.number != number) m->is_fresh = false, m->watch.spells = 0, m->read_only &= !receives;
}

static void hash_mapping(Mapping *m) {
    rehash(&m->region, &m->hashes);
    m->is_hashed = true;
}

void note_received(uint8_t *base, Extent e, Word poll) {
    if (poll) watch_lapsed(base, e, Loan_POLLED_TRANSFER, poll);
    EACH_OVERLAP(Mapping, m, &mappings, base, e)
        if (m->read_only) hash_mapping(m);
    EACH_OVERLAP(HostPointer, h, &host_pointers, base, e) unguard(h), resample(h);
}

/* After a wait is when a program that forgets to map looks for its results. */
void note_waited(void) {
    guard_host_pointers();
    forget_lapsed(Loan_POLLED_TRANSFER);
    if (!has_spells_left()) return;
    EACH_RECENT(HostPointer, h, &host_pointers, MOST_WATCHED)
        if (!is_mapped(&h->region)) h->watch = watch_for(Loan_HOST_POINTER, SPELLS / 2);
    EACH_RECENT(Allocation, a, &allocations, MOST_WATCHED)
        a->watch = watch_for(Loan_UNMAPPED_SVM, a->needs_mapping && !is_mapped(&a->region) ? SPELLS : 0);
}

void note_launched(void) {
    if (!has_spells_left()) return;
    EACH_RECENT(Allocation, a, &allocations, MOST_WATCHED)
        if (a->is_fine_grained) a->watch = watch_for(Loan_SHARED_SVM, 2);
}

static Watch watch_for_mapping(const Mapping *m, Word flags, bool blocking) {
    enum { FILLED_BY_HAND = 1 << 16 };
    Extent e = m->region.extent;
    if (m->is_ours && e.row_pitch > e.width) return watch_for(Loan_ROW_PADDING, SPELLS);
    if (flags != MapFlag_WRITE_INVALIDATE_REGION || !blocking) return (Watch){0};
    if (settings.remote) return watch_for(Loan_DISCARDED_MAPPING, 1);
    return watch_for(Loan_UNFILLED_MAPPING, reach(e) == bytes_in(e) && bytes_in(e) <= FILLED_BY_HAND);
}

void open_mapping(Region region, Object *mem, Word flags, bool blocking) {
    const Allocation *shared = allocation_at(region.base);
    Mapping *m = ADD_REGION(&mappings, Mapping, region, .mem = mem);
    m->is_written = flags & ~(Word)MapFlag_READ;
    m->read_only = flags == MapFlag_READ && !(shared && shared->is_fine_grained);
    m->is_ours = settings.remote && mem && !mem->host;
    m->is_fresh = m->is_ours && !blocking && are_fresh(&region);
    m->watch = watch_for_mapping(m, flags, blocking);
    EACH_OVERLAP(Mapping, other, &mappings, region.base, region.extent)
        if (other != m && (m->is_written || other->is_written)) m->read_only = other->read_only = false;
    EACH_OVERLAP(HostPointer, h, &host_pointers, region.base, region.extent) h->watch.spells = 0;
    if (m->read_only && blocking && settings.remote) hash_mapping(m); /* it has been delivered already */
}

/* A map that the host never waited for gave it nothing, so it hands nothing back. */
void note_closing(Mapping *m) {
    if (m->read_only && m->is_hashed && rehash(&m->region, &m->hashes)) note("Touched", m->region.number);
    m->read_only = false;
    bool used_early = check_fresh(&m->region, &m->is_fresh, Loan_PENDING_TRANSFER);
    if (numbered(&transfers, m->region.number) && !used_early) m->is_written = false;
    if (m->is_ours) check_surroundings(m);
}

static void drop_memory(Transfer *t) {
    if (!t) return;
    empty_region(&transfers, t);
    t->receives = t->is_guarded = false;
}

static bool is_idle(const Region *r) { return !is_mapped(r) && !is_transferred(r); }

void close_mapping(Mapping *m, Word unmap) {
    const Region *r = take_region(&mappings, m);
    Allocation *shared = allocation_at(r->base);
    forget_lapsed_in(r->base, r->extent);
    drop_memory(numbered(&transfers, r->number));
    if (m->is_ours) {
        EACH_OVERLAP(Transfer, t, &transfers, r->base, r->extent) drop_memory(t);
        enter_quarantine(r, Loan_CLOSED_MAPPING, unmap);
    }
    if (shared && shared->needs_mapping && is_idle(&shared->region)) {
        if (settings.remote) {
            os_renew_pages(shared->region.base, shared->region.extent.width);
            shared->is_fresh = are_fresh(&shared->region);
        }
        shared->watch = watch_for(Loan_UNMAPPED_SVM, SPELLS);
    }
    const Object *mem = ours(m->mem);
    bool applications_own = shared || (mem && mem->host) || (!settings.remote && region_at(&host_pointers, r->base));
    bool may_be_a_copy =
        !settings.remote && mem && mem->pixel_bytes; /* even a CPU's driver may map a copy of an image */
    if (!applications_own && !may_be_a_copy && is_idle(r)) watch_lapsed(r->base, r->extent, Loan_CLOSED_MAPPING, unmap);
    free(m);
}

void add_allocation(Region region, bool is_fine_grained, bool is_usm) {
    Allocation *a = ADD_REGION(&allocations, Allocation, region, .is_fine_grained = is_fine_grained);
    a->needs_mapping = !is_fine_grained, a->in_place = is_fine_grained || is_usm;
    note_lent(region.number, region.base, region.extent, false);
    if (is_fine_grained) {
        FineGrained *shared = ADD_REGION(&fine_grained, FineGrained, region);
        hash_by_page(&shared->region, &shared->hashes, settings.remote);
    } else {
        a->watch = watch_for(Loan_UNMAPPED_SVM, SPELLS);
        a->is_fresh = settings.remote && are_fresh(&region);
    }
}

void remove_allocation(void *address, Word number, bool goes_now) {
    Allocation *a = allocation_at(address);
    if (!a || a->region.base != address) return;
    check_fresh(&a->region, &a->is_fresh, Loan_UNMAPPED_SVM);
    EACH_OVERLAP(Mapping, m, &mappings, address, a->region.extent)
        if (!m->mem) remove_region(&mappings, m);
    if (a->is_fine_grained) {
        FineGrained *shared = region_at(&fine_grained, address);
        free_hashes(&shared->hashes);
        remove_region(&fine_grained, shared);
    }
    if (goes_now && !is_transferred(&a->region)) enter_quarantine(&a->region, Loan_FREED_SVM, number);
    remove_region(&allocations, a);
}

#include "transfers.h"
#include "link.h"
#include "loans.h"
#include "settings.h"

static Word cost_of_round;

Transfer *add_transfer(Region region, void *event, bool receives, bool is_guarded) {
    Transfer *t =
        ADD_REGION(&transfers, Transfer, region, .event = event, .receives = receives, .is_guarded = is_guarded);
    cost_of_round += t->cost = 256 + (is_guarded ? bytes_in(region.extent) : 0);
    if (is_guarded) rehash(&t->region, &t->hashes);
    return t;
}

Transfer *take_transfer(Transfer *t) {
    cost_of_round -= t->cost;
    return take_region(&transfers, t);
}

void note_if_touched(Transfer *t) {
    if (t->is_guarded && rehash(&t->region, &t->hashes)) note("Touched", t->region.number);
}

bool note_touched_transfers(void) {
    enum { ALLOWANCE = 1 << 14 };
    static Word saved;
    if (settings.remote && (saved += ALLOWANCE) < cost_of_round) return false;
    saved = 0;
    EACH_REGION(Transfer, t, &transfers) note_if_touched(t);
    return true;
}

void note_delivery(Word number, uint8_t *base, Extent e, Word poll) {
    note_received(base, e, poll);
    begin_record("Delivery", 2);
    put_uint(number);
    put_data(base, e);
    end_record();
}

void note_status(Transfer *t, int32_t status) {
    if (status <= 0) t->has_ended = true;
    if (status < 0) t->receives = false;
}

/* Rusticl holds an event's lock while its callback runs, and a callback takes ours. So ours is free during each
 * query, and an event is not asked while it is in a callback. */
Transfer *ask_after_transfers(void) {
    Transfer *orphans = NULL;
    Word *numbers = malloc(transfers.count * sizeof *numbers + 1), *last = numbers;
    for (Region *r = transfers.oldest; r; r = r->newer) *last++ = r->number;
    for (Word *number = numbers; number < last; number++) {
        Transfer *t = numbered(&transfers, *number);
        if (!t || t->has_ended || t->callbacks) continue;
        int32_t status = 0;
        t->askers++;
        os_unlock();
        DRIVER(Query, t->event, GetEventInfo)(t->event, EventInfo_COMMAND_EXECUTION_STATUS, sizeof status, &status,
                                              NULL);
        os_lock();
        t->askers--;
        note_status(t, status);
        if (!t->askers && t->is_settled) t->next = orphans, orphans = t;
    }
    free(numbers);
    return orphans;
}

void settle_transfers(Word poll, Transfer *orphans) {
    Transfer *done = orphans;
    for (Region *r = transfers.oldest, *newer; r; r = newer) {
        Transfer *t = (Transfer *)r;
        newer = r->newer;
        if (!t->has_ended) continue;
        take_transfer(t)->is_settled = true;
        if (t->receives) note_delivery(r->number, r->base, r->extent, poll);
        if (!t->askers) t->next = done, done = t;
    }
    for (Transfer *next; done; done = next) {
        next = done->next;
        os_unlock(); /* the last release may run a destructor callback */
        DRIVER(Action, done->event, ReleaseEvent)(done->event);
        os_lock();
        free(done);
    }
}

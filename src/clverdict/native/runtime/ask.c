#include "ask.h"
#include "answers.h"
#include "describe.h"
#include "link.h"
#include "loans.h"
#include "pages.h"
#include "transfers.h"
#include "watches.h"

/* Two queries are answered with pointers to strings, which must last. Returns the answer's size. */
static size_t point_to_strings(uint32_t name, Item strings, const char **to) {
    static char *kept[2];
    char **copy = &kept[name == DeviceInfo_SPIRV_EXTENSIONS];
    size_t count = 0, size = (size_t)strings.value;
    if (!*copy) *copy = copy_of(strings.bytes, size);
    for (const char *one = *copy; one < *copy + size; one += strlen(one) + 1, count++)
        if (to) to[count] = one;
    return count * sizeof *to;
}

/* Objects, or the binaries of a program. */
static void take_list(const uint8_t **reply, size_t count, void **to, size_t room) {
    for (size_t i = 0; i < count; i++) {
        Item item = take(reply);
        if (to && item.type == BYTES && to[i]) memcpy(to[i], item.bytes, (size_t)item.value);
        else if (to && item.type == NUMBER && i < room) to[i] = POINTER(item.value);
    }
}

/* Returns its size. */
static size_t apply_answer(const Call *call, Item result, const uint8_t **reply) {
    uint32_t name = (uint32_t)ARG(call, name);
    void **to = PTR(call, answer);
    size_t count = (size_t)result.value;
    if (call->spec->id == GetDeviceInfo &&
        (name == DeviceInfo_SPIRV_EXTENDED_INSTRUCTION_SETS || name == DeviceInfo_SPIRV_EXTENSIONS))
        return point_to_strings(name, result, (const char **)to);
    if (result.type == BYTES) {
        if (to) answer_outward(name, memcpy(to, result.bytes, count), count);
        return count;
    }
    take_list(reply, count, to, (size_t)ARG(call, room));
    return count * sizeof *to;
}

/* Returns how many there are. */
static size_t apply_results(const Frame *f, Item result, const uint8_t **reply) {
    void **to = PTR(f->call, answer);
    size_t count = (size_t)result.value, room = (size_t)ARG(f->call, room);
    if (result.type == BYTES) {
        count /= sizeof(Format);
        if (to) memcpy(to, result.bytes, sizeof(Format) * least(count, room));
        return count;
    }
    take_list(reply, count, to, room);
    if (to) results_outward(f, to, least(count, room));
    return count;
}

static void apply_result(const Frame *f, const uint8_t **reply) {
    Item result = take(reply);
    void *answered = PTR(f->call, answered);
    if (result.type == NIL) return;
    if (f->spec->answers == P_ANSWER) {
        size_t size = apply_answer(f->call, result, reply);
        if (answered) *(size_t *)answered = size;
    } else if (f->spec->answers == P_ROOM) {
        size_t count = apply_results(f, result, reply);
        if (answered) *(uint32_t *)answered = (uint32_t)count;
    } else if (HAS(f->call, suggested)) memcpy(PTR(f->call, suggested), result.bytes, (size_t)result.value);
}

static void deliver_transfer(const Frame *f, const Region *r, Item data) {
    Mapping *m = numbered(&mappings, r->number);
    if (m) check_fresh(&m->region, &m->is_fresh, Loan_PENDING_TRANSFER);
    if (data.type == NIL || !readable(r->base, r->extent)) return deliver(NULL, span(0), data);
    if (!f->looked_at_transfers)
        EACH_OVERLAP(Transfer, other, &transfers, r->base, r->extent) note_if_touched(other);
    deliver(r->base, r->extent, data);
    note_received(r->base, r->extent, f->spec->id == GetEventInfo ? f->number : 0);
    EACH_OVERLAP(Transfer, other, &transfers, r->base, r->extent)
        if (other->is_guarded) rehash(&other->region, &other->hashes);
}

static void apply_settled(const Frame *f, const uint8_t **reply) {
    Word count = take_number(reply);
    const uint8_t *ahead = *reply;
    Transfer *settled = NULL, **last = &settled;
    for (Word i = 0; i < count; i++) { /* all are looked at before any delivery changes them */
        take(&ahead);
        Transfer *t = numbered(&transfers, take_number(&ahead));
        skip(&ahead);
        if (!t) continue;
        if (!f->looked_at_transfers) note_if_touched(t);
        *last = take_transfer(t), last = &t->next;
    }
    for (Word i = 0; i < count; i++) {
        take(reply);
        Word number = take_number(reply);
        Item data = take(reply);
        Transfer *t = settled && settled->region.number == number ? settled : NULL;
        if (t) deliver_transfer(f, &t->region, data), settled = t->next;
        else deliver(NULL, span(0), data);
        free(t);
    }
}

static void apply_svm(const uint8_t **reply) {
    for (Word left = take_number(reply); left; left--) {
        take(reply);
        uint8_t *start = POINTER(take_number(reply));
        Item data = take(reply);
        FineGrained *shared = region_at(&fine_grained, start);
        deliver(shared ? start : NULL, span((size_t)data.value), data);
        if (shared) rehash_part(&shared->region, &shared->hashes, start, start + data.value);
    }
}

static void apply_printed(const uint8_t **reply) {
    Item text = take(reply);
    if (!text.value) return;
    fwrite(text.bytes, 1, (size_t)text.value, stdout);
    fflush(stdout);
}

static void apply_callbacks(Frame *f, const uint8_t **reply) {
    Closure **last = &f->due;
    while (*last) last = &(*last)->next;
    for (Word left = take_number(reply); left; left--) {
        take(reply);
        Closure *c = take_closure(take_number(reply));
        int32_t status = (int32_t)take_number(reply);
        if (!c) continue;
        forget_lapsed(Loan_POLLED_TRANSFER);
        c->status = status;
        *last = c, last = &c->next;
    }
}

/* Returns its flags. */
static Word apply_reply(Frame *f, const uint8_t *reply) {
    take(&reply);
    f->status = (int32_t)take_number(&reply);
    apply_result(f, &reply);
    Word flags = take_number(&reply);
    apply_settled(f, &reply);
    apply_svm(&reply);
    apply_printed(&reply);
    apply_callbacks(f, &reply);
    return flags;
}

void ask(Frame *f) {
    if (f->posted) return;
    if (ARG(f->call, callback) && f->spec->role != ROLE_BUILD && f->spec->makes != CONTEXT)
        keep_closure(new_closure(f->call, f->number));
    for (const uint8_t *reply; (reply = await_reply());) {
        Word flags = apply_reply(f, reply);
        if (flags & WANT_SITE) f->wants_site = true;
        if (flags & FORGET) forget_shapes();
        else if (flags & REPEATABLE) vouch_for(f->shape);
        if (f->spec->id == SetUserEventStatus) os_wake_all();
        if (!(flags & WAITING)) return;
        os_wait_a_second();
        f->looked_at_transfers = false;
        note("Resume", f->number);
    }
    f->status = Status_OUT_OF_RESOURCES;
}

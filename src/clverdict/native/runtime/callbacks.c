#include "callbacks.h"
#include "link.h"
#include "settings.h"
#include "transfers.h"
#include "watches.h"

typedef struct {
    Region region; /* it covers no memory */
    Closure *closure;
} Kept;

static Regions kept;
static Closure *late_build;
static __thread int depth;
static __thread bool forbids_blocking;

bool is_in_callback(void) { return depth; }
bool may_not_block(void) { return forbids_blocking; }

Closure *new_closure(const Call *call, Word number) {
    Closure c = {NULL, call->spec->id, number, PTR(call, callback), PTR(call, callback_data), subject_of(call)};
    if (c.call == SetEventCallback && ours(c.object) && c.object->references) c.object->references++;
    if (ARG(call, addresses)) {
        c.count = (uint32_t)ARG(call, addresses_count);
        c.addresses = copy_of(PTR(call, addresses), c.count * sizeof *c.addresses);
    }
    return copy_of(&c, sizeof c);
}

void run_closure(Closure *c) {
    typedef void(CL_CALL * OfEvent)(void *event, int32_t status, void *data);
    typedef void(CL_CALL * OfFree)(void *queue, uint32_t count, void **addresses, void *data);
    typedef void(CL_CALL * OfObject)(void *object, void *data);
    bool forbade = forbids_blocking;
    depth++;
    forbids_blocking |= c->call == SetEventCallback || c->call == SetMemObjectDestructorCallback;
    if (c->call == SetEventCallback) ((OfEvent)c->function)(c->object, c->status, c->data);
    else if (c->call == EnqueueSVMFree) ((OfFree)c->function)(c->object, c->count, c->addresses, c->data);
    else ((OfObject)c->function)(c->object, c->data);
    depth--;
    forbids_blocking = forbade;
    if (c->call == SetEventCallback) {
        os_lock();
        drop_reference(c->object);
        os_unlock();
    }
    free(c->addresses);
    free(c);
}

static void CL_CALL on_event(void *event UNUSED, int32_t status, void *closure) {
    Closure *c = closure;
    Word number = c->object->id;
    c->status = status;
    os_lock();
    Transfer *own = numbered(&transfers, number);
    if (own) own->callbacks++, note_status(own, status);
    if (status <= 0) {
        Transfer *orphans = ask_after_transfers();
        note_touched_transfers();
        note("Observed", number);
        settle_transfers(0, orphans);
        note_activity();
        forget_lapsed(Loan_POLLED_TRANSFER);
    }
    os_unlock();
    run_closure(c);
    os_lock();
    if ((own = numbered(&transfers, number))) own->callbacks--;
    os_unlock();
}
static void CL_CALL on_destroyed(void *object UNUSED, void *closure) { run_closure(closure); }
static void CL_CALL on_svm_free(void *queue UNUSED, uint32_t count UNUSED, void **addresses UNUSED, void *closure) {
    run_closure(closure);
}

void *callback_for_driver(const Call *call) {
    if (call->spec->id == SetEventCallback) return on_event;
    return call->spec->id == EnqueueSVMFree ? (void *)on_svm_free : (void *)on_destroyed;
}

void keep_closure(Closure *c) { ADD_REGION(&kept, Kept, {.number = c->number}, c); }

Closure *take_closure(Word number) {
    Kept *found = numbered(&kept, number);
    if (!found) return NULL;
    Closure *c = found->closure;
    remove_region(&kept, found);
    return c;
}

bool hasten_build_callback(const void *object) {
    Closure *c = late_build;
    if (!c || c->object != object) return false;
    late_build = NULL;
    os_unlock();
    run_closure(c);
    os_lock();
    return true;
}

static void *call_back_later(void *number) {
    os_sleep(0.1);
    os_lock();
    if (late_build && late_build->number == WORD(number)) hasten_build_callback(late_build->object);
    os_unlock();
    return NULL;
}

bool delay_build_callback(const Call *call, Word number) {
    static int delays_left = 8;
    if (!settings.remote || call->spec->id != BuildProgram || late_build || !delays_left) return false;
    if (!os_start_thread(call_back_later, POINTER(number))) return false;
    delays_left--;
    late_build = new_closure(call, number);
    return true;
}

#include "perform.h"
#include "ask.h"
#include "binaries.h"
#include "callers.h"
#include "describe.h"
#include "effects.h"
#include "forward.h"
#include "host_pointers.h"
#include "includes.h"
#include "link.h"
#include "loans.h"
#include "process.h"
#include "settings.h"
#include "transfers.h"
#include "watches.h"
#include <errno.h>

Word next_number = 1;

/* The kernel that the call changes or copies, which only one thread may do at a time. */
static Object *exclusive_kernel(const Call *call) {
    int id = call->spec->id;
    bool is_exclusive =
        id == SetKernelArg || id == SetKernelArgSVMPointer || id == SetKernelExecInfo || id == CloneKernel;
    return is_exclusive ? ours(PTR(call, kernel)) : NULL;
}

static bool compiles(const Frame *f) {
    return f->spec->role == ROLE_BUILD && f->spec->id != LinkProgram && !settings.replaying;
}
static bool waits(const Frame *f) { return f->blocking || f->spec->id == Finish || f->spec->id == WaitForEvents; }

/* Notes what the host has done since its last call. */
static void look_back(Frame *f, bool contended) {
    stop_watching(mapping_closed_by(f->call));
    bool unannounced = hasten_build_callback(subject_of(f->call));
    note_activity();
    if (!settings.replaying) {
        Mapping *closing = mapping_closed_by(f->call);
        if (closing) note_closing(closing);
        if (f->observes) f->looked_at_transfers = note_touched_transfers();
    }
    bool reference_looks = settings.remote && (f->spec->enqueues || f->observes);
    if (reference_looks) sample_host_pointers();
    if (f->spec->enqueues) note_all_used(f->call);
    note_caller(contended, unannounced);
    if (f->spec->enqueues || reference_looks) note_fine_grained("SvmWritten");
}

/* Each kernel that a call makes gets a number of its own. */
static Word take_numbers(const Call *call) {
    enum { MOST_KERNELS = 1 << 16 };
    if (call->spec->id == CreateProgramWithBinary) next_number += recall_binary(call, next_number);
    bool makes_kernels = call->spec->id == CreateKernelsInProgram && ARG(call, answer) && ARG(call, room);
    Word first = next_number;
    next_number += makes_kernels ? least((size_t)ARG(call, room), MOST_KERNELS) : 1;
    return first;
}

static void begin_transfer(const Frame *f) {
    bool is_map = f->spec->returns == RETURNS_MAPPING || f->spec->id == EnqueueSVMMap;
    Transfer *t = add_transfer((Region){f->host, f->extent, f->number}, f->event, f->receives, !f->blocking && !is_map);
    if (f->receives && !f->blocking) t->watch = watch_for(Loan_PENDING_TRANSFER, SPELLS);
}

static void run_on_reference(Frame *f) {
    if (f->host) note_lent(f->number, f->host, f->extent, overwrites_host(f));
    if (f->host && f->spec->enqueues) begin_transfer(f);
    ask(f);
    if (f->status) {
        Transfer *refused = numbered(&transfers, f->number);
        if (refused) free(take_transfer(refused));
        unprepare_memory(f);
    }
    if (f->spec->returns == RETURNS_OBJECT && (!f->status || f->status == Status_LINK_PROGRAM_FAILURE))
        f->made = POINTER(f->number);
    take_effect(f);
    if (f->spec->role == ROLE_LAUNCH) note_launched();
}

static void run_on_driver(Frame *f) {
    if (compiles(f)) await_reply(); /* clverdict may want more of the included files, which may not last */
    forward(f);
    take_effect(f);
    if (!f->status && f->spec->enqueues && f->host) {
        if (!f->blocking) begin_transfer(f);
        else if (f->receives) note_delivery(f->number, f->host, f->extent, 0);
    }
    if (f->observes) settle_transfers(f->spec->id == GetEventInfo ? f->number : 0, f->orphans);
    f->wants_site = !settings.replaying && deserves_site(f);
}

/* Whether the callback of a build is to run before its call returns. */
static bool ends_build(const Frame *f) {
    bool has_begun = f->spec->role == ROLE_BUILD && ARG(f->call, callback) && f->status > Status_INVALID_VALUE;
    return has_begun && (f->status || !delay_build_callback(f->call, f->number));
}

static void call_back_for_build(const Frame *f) {
    void(CL_CALL * callback)(void *program, void *data) = PTR(f->call, callback);
    void *program = f->spec->id == LinkProgram ? f->made : PTR(f->call, program);
    if (program) callback(program, PTR(f->call, callback_data));
}

/* A callback has no more right to lent memory than other code. */
static void run_due_callbacks(const Frame *f, bool watches) {
    for (Closure *c = f->due, *next; c; c = next) {
        next = c->next;
        if (watches) start_watching();
        run_closure(c);
        os_lock();
        stop_watching(NULL);
        os_unlock();
    }
}

Word perform(Call *call, const Substitute *substitute) {
    const Spec *spec = call->spec;
    Frame f = {call, spec, substitute, .blocking = ARG(call, blocking)};
    f.observes = f.blocking || spec->role == ROLE_OBSERVE;
    int saved_errno = errno;
    Object *kernel = exclusive_kernel(call);
    bool contended = kernel && __atomic_fetch_add(&kernel->setters, 1, __ATOMIC_RELAXED);

    os_lock();
    rejoin_if_forked();
    look_back(&f, contended);
    if (compiles(&f)) send_includes(call);
    f.number = take_numbers(call);
    prepare_memory(&f);
    send_call(&f);
    settings.remote ? run_on_reference(&f) : run_on_driver(&f);
    if (waits(&f)) note_waited();
    note_activity();
    bool watches = !settings.replaying && !is_in_callback() && wants_watching(), calls_back = ends_build(&f);
    if (kernel) __atomic_fetch_sub(&kernel->setters, 1, __ATOMIC_RELAXED);
    os_unlock();

    if (f.wants_site) send_site(f.number);
    run_due_callbacks(&f, watches);
    if (calls_back) call_back_for_build(&f);
    if (ARG(call, errcode)) *(int32_t *)PTR(call, errcode) = f.status;
    if (watches) start_watching();
    errno = saved_errno;
    return spec->returns == RETURNS_STATUS ? (Word)f.status : WORD(f.made);
}

#include "turns.h"
#include "link.h"
#include "settings.h"

enum { PATIENCE_WITH_ATOMICS = 3, PATIENCE = 20 }; /* seconds; the first counts only once the kernel runs */
static int open_user_events;
static bool has_atomics, has_usm, turns_are_over;

void note_for_turns(const Call *call) {
    int id = call->spec->id;
    open_user_events += (id == CreateUserEvent) - (id == SetUserEventStatus);
    has_atomics |= id == SVMAlloc && ARG(call, flags) & MemFlag_SVM_ATOMICS;
    has_usm |= id == HostMemAllocINTEL || id == SharedMemAllocINTEL;
}

static bool takes_turns(const Frame *f) {
    return fine_grained.count && f->spec->enqueues && !open_user_events && !turns_are_over;
}

bool may_wait_for_host(const Frame *f) {
    return f->spec->role == ROLE_LAUNCH && (has_atomics || has_usm) && !settings.replaying && takes_turns(f);
}

static bool ends_in_time(void *queue, void *event) {
    enum { RUNNING = 1, QUEUED = 3 };
    const double longest_pause = 1e-3;
    double began = os_seconds(), began_running = began;
    DRIVER(Action, queue, Flush)(queue);
    for (int32_t status = QUEUED; status > 0;) {
        double now = os_seconds(), pause = (now - began) / 16;
        if (status != RUNNING) began_running = now;
        if (now - began > PATIENCE || (has_atomics && now - began_running > PATIENCE_WITH_ATOMICS)) return false;
        os_sleep(pause < longest_pause ? pause : longest_pause);
        if (DRIVER(Query, event, GetEventInfo)(event, EventInfo_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL))
            break;
    }
    return true;
}

Turn take_turn(Frame *f, void *queue) {
    if (f->status) return NO_TURN;
    bool has_event = f->spec->role == ROLE_LAUNCH && f->event;
    Turn turn = takes_turns(f) ? TOOK_TURN : NO_TURN;
    if (has_event && may_wait_for_host(f) && !ends_in_time(queue, f->event)) turn = LEFT_RUNNING;
    if (turn == TOOK_TURN) DRIVER(Action, queue, Finish)(queue);
    if (has_event && !ARG(f->call, new_event)) DRIVER(Action, f->event, ReleaseEvent)(f->event);
    return turn;
}

void note_turn(const Frame *f, Turn turn) {
    if (turn == TOOK_TURN && !note_fine_grained("SvmSeen")) {
        begin_record("SvmSeen", 1);
        put_data(NULL, span(0));
        end_record();
    }
    if (turn == LEFT_RUNNING) note("LeftRunning", f->number), turns_are_over = true;
    if (turn == NO_TURN && open_user_events && fine_grained.count && f->spec->role == ROLE_LAUNCH && !f->status)
        note_opaque("fine-grained SVM is in use while a user event is open");
}

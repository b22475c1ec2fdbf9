/* The host may look at fine-grained memory at any time. So in a recording, its changes and the device's take turns:
 * each command is finished before its call returns. That is a legal order, and the one that the reference runs in.
 *
 * With SVM atomics or USM, a kernel may be waiting for the host, which waits for the call. So such a launch gets only
 * so much patience. Then it is left running, turns end for good, and the trace says so. */
#pragma once
#include "frame.h"

typedef enum { NO_TURN, TOOK_TURN, LEFT_RUNNING } Turn;

/* For each call that has succeeded. */
void note_for_turns(const Call *call);
/* If so, the launch needs an event. */
bool may_wait_for_host(const Frame *f);
/* After the driver's call, without the lock. `queue` is the driver's. */
Turn take_turn(Frame *f, void *queue);
void note_turn(const Frame *f, Turn turn);

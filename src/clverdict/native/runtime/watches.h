/* Samples the host's use of lent memory with the processor's four debug registers.
 *
 * They watch the first, the last and the middle byte of the latest regions, on one thread, from the end of one call to
 * the start of the next. That is a *spell*, and a process gets only so many. A hit counts only if no other thread and
 * no callback ran in between, since they may have waited. */
#pragma once
#include "memory.h"

enum { SPELLS = 8, MOST_WATCHED = 8 }; /* for one region, as a rule; and of the regions in one set */

static inline Watch watch_for(int loan, int spells) { return (Watch){(uint8_t)loan, (uint8_t)spells}; }
bool has_spells_left(void);
/* Drivers pad the rows of a mapped image, and so do we where we can notice a program that ignores the pitch. */
Extent padded(Extent e);

/* Watches memory that is in no other set: a closed mapping, or a transfer whose end the host has only polled for. */
void watch_lapsed(uint8_t *base, Extent e, int loan, Word number);
void forget_lapsed(int loan);
void forget_lapsed_in(uint8_t *base, Extent e);

/* A call or a callback begins or ends, on any thread. */
void note_activity(void);
bool wants_watching(void);
/* The last thing that a call does. It takes the lock. */
void start_watching(void);
/* The first thing that a call does. `closing` is the mapping that it is about to unmap, if any. */
void stop_watching(const Mapping *closing);
/* After a fork, the registers belong to the parent. */
void forget_watches(void);

/* Transfers in flight: whether the host has changed their memory, and what a driver has delivered. */
#pragma once
#include "memory.h"

/* `is_guarded`: the host may not change the memory before it knows the transfer to be complete. */
Transfer *add_transfer(Region region, void *event, bool receives, bool is_guarded);
/* The caller frees it. */
Transfer *take_transfer(Transfer *t);

void note_if_touched(Transfer *t);
/* Before a call that may show transfers to be complete. With the reference each is looked at when it is, so there
 * these rounds come only as often as keeps their cost in proportion to the calls. Says whether it has made one. */
bool note_touched_transfers(void);

/* The rest is for a driver. The lock is free while that runs. */

void note_delivery(Word number, uint8_t *base, Extent e, Word poll);
void note_status(Transfer *t, int32_t status);
/* Asks which transfers it has finished. The host learns of that only through calls that lead here. Returns a list of
 * those that another thread has settled meanwhile, and has left to this one to release. */
Transfer *ask_after_transfers(void);
/* Records the transfers that have ended, and releases them and the `orphans`. */
void settle_transfers(Word poll, Transfer *orphans);

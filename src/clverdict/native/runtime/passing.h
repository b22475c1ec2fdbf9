/* Passes on the functions of extensions that the reference does not follow.
 *
 * The trace gets a `PassedOn` note. So that events, order and objects stay whole, it also gets a stand-in: a marker for
 * a command, a wait if that blocks, and a plain buffer or image for a new memory object. */
#pragma once
#include "objects.h"

/* A function of ours for the platform's of this name, or NULL. */
void *passing_function(Object *platform, const char *name);
/* Puts into our dispatch table those that have a slot. */
void fill_passing_slots(void);

/* Notices the host changing the memory behind CL_MEM_USE_HOST_PTR.
 *
 * No driver changes it from its creation, or from a wait, until the next command that uses it; so that command looks
 * for a change. The reference never changes it but by a delivery, so there the newest regions are also sampled at each
 * command and wait. */
#pragma once
#include "memory.h"

void add_host_pointer(Object *mem, Extent e);
void release_host_pointer(const Object *mem);
/* After a wait. */
void guard_host_pointers(void);
/* From now on it may change. */
void unguard(HostPointer *h);
/* Updates the hash of its two ends, which is cheap enough for every command, and says whether that changed. */
bool resample(HostPointer *h);
void sample_host_pointers(void);

/* Keeps track of the kernel's arguments that have a host pointer. `mem` may be NULL. */
void set_argument(Object *kernel, Word index, Object *mem);
/* Before a command is sent: looks at those behind the objects that it names, and behind its kernel's arguments. */
void note_all_used(Call *call);

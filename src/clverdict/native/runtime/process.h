/* The start and the end of a process's stream. A process that is forked gets its own with its first call. */
#pragma once
#include "base.h"

/* `loader` is the path of the ICD loader, if there is one. */
void join_session(const char *loader);
/* With the lock, before anything is sent for a call. */
void rejoin_if_forked(void);
/* At exit: notes what the application did to lent memory after its last call. */
void leave_session(void);

/* What a trace needs from outside the process in order to build a program elsewhere. */
#pragma once
#include "frame.h"

/* Before a build or a compilation. */
void send_includes(const Call *call);
/* Shows clverdict a binary before it is loaded. Returns how many numbers, from `next` on, to leave for the calls that
 * build it from source. */
Word recall_binary(const Call *call, Word next);

/* Lets clverdict put the calls that built a binary before the call that loads it. `drivers/binaries` says how. */
#pragma once
#include "objects.h"

/* Shows it the binary. Returns how many numbers, from `next` on, to leave for those calls. */
Word recall_binary(const Call *call, Word next);

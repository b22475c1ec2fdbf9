/* Takes and makes calls of functions whose parameters are unknown.
 *
 * Each is treated as if it had ANY_WORDS words, which is harmless where the caller takes them off the stack. Under
 * `__stdcall` the function does that, so we measure how much the driver's took off, and take off as much. */
#pragma once
#include "constants.h"
#include "os.h"

enum { ANY_WORDS = 24 };
typedef struct {
    uintptr_t words[ANY_WORDS];
    size_t popped; /* in bytes */
} AnyCall;

/* `index` is that of the entry point that was called. It must leave in `popped` what `call_any` put there. */
typedef uintptr_t (*AnyHandler)(int index, AnyCall *call);

/* One of MAX_PASSED entry points, which all share the handler. */
void *any_entry_point(int index, AnyHandler handler);
uintptr_t call_any(void *function, AnyCall *call);

/* What `generate.py` writes from the API table. */
#pragma once
#include "calls.h"

extern const Spec specs[CALL_COUNT];
/* The C function that performs each call. */
extern void *const entries[CALL_COUNT];

/* The further names of calls. Each of these lists ends with an entry that has no name. */
typedef struct {
    const char *name;
    int call;
} Alias;
extern const Alias aliases[];

/* A function of an extension that the reference does not follow. `api/extensions.py` explains the signature. */
typedef struct {
    const char *name, *signature;
    uint8_t makes, slot;
    void *function; /* the driver's; NULL if it is called through `slot` */
} Passed;
extern const Passed listed[];

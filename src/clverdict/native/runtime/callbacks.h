/* The application's callbacks get our objects, and run with no lock held. */
#pragma once
#include "objects.h"

typedef struct Closure {
    struct Closure *next;
    int call; /* the id of the one that set it */
    Word number;
    void *function, *data;
    Object *object;
    int32_t status;   /* of an event */
    uint32_t count;   /* of addresses */
    void **addresses; /* for clEnqueueSVMFree */
} Closure;

/* Of this thread. It may not block inside a callback of an event or of a memory object. */
bool is_in_callback(void);
bool may_not_block(void);

Closure *new_closure(const Call *call, Word number);
/* And frees it. */
void run_closure(Closure *c);
/* What a driver gets in place of this call's callback, with a closure as its data. */
void *callback_for_driver(const Call *call);

/* Keeps it until the reference names its number. `take_closure` gives NULL if there is none. */
void keep_closure(Closure *c);
Closure *take_closure(Word number);

/* A build with a callback need not be over when its call returns. So that a program which does not wait shows, the
 * reference's first few such callbacks come late: from another thread, or as soon as the program is used. */
bool delay_build_callback(const Call *call, Word number);
/* Runs it now if it is for this object, and says so. The lock is free meanwhile. */
bool hasten_build_callback(const void *object);

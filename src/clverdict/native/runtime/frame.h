/* A call while it is being made. */
#pragma once
#include "callbacks.h"
#include "memory.h"

typedef struct Frame Frame;

/* What is done in place of calling the driver, where a call stands in for another. */
typedef struct {
    void (*note)(const Frame *f, void *argument); /* with the lock, right after the call's record; may be NULL */
    void (*run)(Frame *f, const Call *inward, void *argument);
    void *argument;
} Substitute;

struct Frame {
    Call *call;
    const Spec *spec; /* the call's */
    const Substitute *substitute;
    Word number;
    bool blocking;
    bool observes;            /* it may show commands to be complete */
    bool looked_at_transfers; /* as `note_touched_transfers` said */

    /* The host memory of a transfer, a mapping or a new object. */
    uint8_t *host;
    Extent extent;
    bool receives;

    /* With the reference. */
    Word shape;  /* a hash of all that decides whether the call is valid */
    bool posted; /* no reply is wanted */
    Closure *due;

    /* With a driver. */
    void *event;
    Transfer *orphans; /* as from `ask_after_transfers` */

    int32_t status;
    void *made; /* an address, or an object: first the driver's, then ours */
    bool wants_site;
};

/* It is a read, and no map. */
static inline bool overwrites_host(const Frame *f) { return f->receives && !ARG(f->call, flags); }

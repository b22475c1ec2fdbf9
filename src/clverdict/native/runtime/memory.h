/* The application's memory that OpenCL reads or writes. Each region has the number of the call that began it. */
#pragma once
#include "changes.h"
#include "objects.h"

/* For `watches.h`: why the host may not touch a region, and for how many more spells to watch it. */
typedef struct {
    uint8_t loan, spells;
} Watch;

/* A read, a write or a map that the host does not know to be complete. */
typedef struct Transfer {
    Region region;
    Watch watch;
    Hashes hashes;
    void *event;           /* the driver's */
    bool receives;         /* the host gets bytes */
    bool is_guarded;       /* the host may not change the bytes, and `hashes` has them */
    bool has_ended;        /* the driver has said so */
    bool is_settled;       /* it has left its set */
    uint16_t askers;       /* the threads that are asking for its status */
    uint16_t callbacks;    /* those that are inside a callback of its event */
    Word cost;             /* of looking at it, in bytes hashed */
    struct Transfer *next; /* in a list of settled ones */
} Transfer;

typedef struct {
    Region region;
    Watch watch;
    Hashes hashes;
    Object *mem;     /* NULL for SVM */
    bool is_written; /* the unmap hands its bytes back */
    bool read_only;  /* nothing may change it */
    bool is_hashed;  /* `hashes` has what was delivered */
    bool is_ours;    /* it lies in pages that we allocated for it */
    bool is_fresh;   /* for `pages.h` */
} Mapping;

/* SVM or USM. */
typedef struct {
    Region region;
    Watch watch;
    bool is_fine_grained;
    bool needs_mapping; /* the host may use it only while it is mapped */
    bool in_place;      /* a transfer to or from it is a copy on the device */
    bool is_fresh;      /* for `pages.h` */
} Allocation;

/* One for each allocation that is fine-grained. */
typedef struct {
    Region region;
    Hashes hashes;
} FineGrained;

/* The memory behind CL_MEM_USE_HOST_PTR. Its number is the object's id. */
typedef struct {
    Region region;
    Watch watch;
    Hashes hashes;
    Word hash_of_ends;
    bool is_guarded;  /* no command has used it since `hashes` was taken */
    bool is_released; /* the application has released its object */
} HostPointer;

extern Regions transfers, mappings, allocations, fine_grained, host_pointers;

static inline Allocation *allocation_at(const void *address) { return region_at(&allocations, address); }
static inline bool is_mapped(const Region *r) { return any_overlap(&mappings, r); }
static inline bool is_transferred(const Region *r) { return any_overlap(&transfers, r); }
/* The mapping that this call unmaps, if any. */
Mapping *mapping_closed_by(const Call *call);

/* Sends what has changed in fine-grained allocations, in such records. Says whether there was any. */
bool note_fine_grained(const char *record);
/* The host has touched a byte that it had lent out. `code` is NULL where only a page shows that. */
void note_access(int loan, Word number, const void *address, const void *code);

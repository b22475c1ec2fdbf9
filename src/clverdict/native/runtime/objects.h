/* The application holds our objects, never the driver's: so every call comes to us, and no driver's table changes. */
#pragma once
#include "calls.h"

typedef struct Object {
    void **dispatch;
    void *inner;         /* the driver's object; with the reference, the id */
    struct Object *next; /* in its bucket; of an event, among the released ones */
    Word id;
    uint32_t references;
    uint8_t kind;
    struct Object *platform; /* once `platform_of` has asked */
    /* Of a platform. */
    const char *library;
    /* Of a device. */
    bool is_apart; /* it is not the host's processor */
    /* Of a memory object. */
    uint8_t pixel_bytes;
    uint16_t mem_type, order;
    size_t size, row_pitch, slice_pitch; /* the pitches are those of `host` */
    uint8_t *host;                       /* CL_MEM_USE_HOST_PTR */
    Word lender;                         /* the id of the object that was made on that memory: its own, or a parent's */
    /* Of a program. */
    char *source; /* if it may include files */
    /* Of a kernel. */
    struct Object **arguments; /* those that have a lender, by index */
    uint32_t argument_room;
    uint32_t setters; /* the threads that are changing it right now */
} Object;

extern void *dispatch[DISPATCH_SLOTS];
extern Object *objects; /* the platforms come first */
extern uint32_t platform_count;
extern bool any_device_apart; /* in a context */

bool reserve_objects(void);
/* Our object at this address, or NULL. Released objects stay, so that a stale handle is still recognised. */
Object *ours(const void *handle);
int64_t id_of(const void *handle);
void *inner_of(void *handle);
/* Our object for one that a query answered with. */
Object *outer(int kind, void *inner);

Object *new_object(int kind, void *inner, Word id);
void new_platform(void *inner, const char *library);
Object *new_device(void *inner);
void drop_reference(Object *object);

/* For a process that was forked. */
bool any_created_object(void);
void announce_devices(void);

/* The platform whose driver has this object; NULL if it will not say. */
Object *platform_of(Object *object);
/* The function of this name that the object's driver has for an extension, or NULL. */
void *drivers_function(Object *object, const char *name);

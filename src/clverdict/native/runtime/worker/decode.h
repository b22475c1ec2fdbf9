/* Turns a call's record into a call on the worker's one device. */
#pragma once
#include "objects.h"

extern Object *chosen_platform, *chosen_device;

/* A `Data`. */
typedef struct {
    Item content;
    Word address;
} Recorded;

typedef struct {
    Call call;
    Word number, result; /* as recorded */
    Object *new_event;
    Word address;             /* as recorded, if it has such a field */
    const uint8_t *addresses; /* in the record, if it has a list of them */
    Recorded data[MAX_WORDS]; /* of each field of host memory, by its place */
} Decoded;

Recorded take_data(const uint8_t **cursor);
/* `cursor` is at the record's first field. What the arguments point to lasts until `free_arguments`. */
void decode(Decoded *d, const Spec *spec, const uint8_t *cursor);
void free_arguments(void);
/* Later records may name it by its id. It may be NULL. */
void remember(Object *object);

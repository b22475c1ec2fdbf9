/* A call of the API, as `api/calls.py` declares it. */
#pragma once
#include "constants.h"
#include "extents.h"
#include "os.h"

/* One field of a call's record. It stands for the words from `at` on. */
typedef struct {
    uint8_t kind, at;
    uint8_t of; /* the kind of object that it names */
} Field;

typedef struct {
    const char *name; /* without `cl` */
    uint8_t id;       /* its own, or that of the call that it is derived from */
    uint8_t slot, makes, returns, role;
    uint8_t answers; /* P_ANSWER or P_ROOM, if it has such a field */
    bool enqueues;
    uint8_t field_count;
    Field fields[MAX_WORDS];
    uint8_t places[ARGUMENT_NAMES]; /* for `ARG` */
    Word (*invoke)(void *function, const Word *words);
    Extent (*measure)(const Word *words, int at); /* the memory behind the pointer at that place */
} Spec;

typedef struct {
    const Spec *spec;
    Word words[MAX_WORDS + 1]; /* the C arguments; the last stays 0 */
} Call;

/* An argument by its name in the table, where `generate.PARTS` names the further words of a field. One that the call
 * lacks reads as 0, and may not be assigned. */
#define ARG(call, name) ((call)->words[MAX_WORDS - (call)->spec->places[ARGUMENT_##name]])
#define PTR(call, name) POINTER(ARG(call, name))
#define HAS(call, name) ((call)->spec->places[ARGUMENT_##name] != 0)
#define EACH_FIELD(field, call) \
    for (const Field *field = (call)->spec->fields; field < (call)->spec->fields + (call)->spec->field_count; field++)

/* The object that the call is on. */
static inline void *subject_of(const Call *call) { return POINTER(call->words[0]); }
static inline Extent extent_of(const Call *call, const Field *field) {
    return call->spec->measure(call->words, field->at);
}
static inline bool allocates(const Spec *spec) {
    return spec->returns == RETURNS_ALLOCATION || spec->returns == RETURNS_ADDRESS;
}

/* The two words of a field that is a counted list. */
typedef struct {
    Word count, items;
} Counted;
static inline Counted *counted(Call *call, const Field *field) { return (Counted *)&call->words[field->at]; }

/* cl_image_format and cl_image_desc. */
typedef struct {
    uint32_t order, channel;
} Format;
typedef struct {
    uint32_t type;
    size_t width, height, depth, layers, row_pitch, slice_pitch;
    uint32_t levels, samples;
    void *buffer;
} Shape;

/* A driver's function, from the table that each of its objects begins with. */
#define FUNCTION_IN_SLOT(handle, slot) ((*(void ***)(handle))[slot])
#define DRIVER(type, inner, call) ((type)FUNCTION_IN_SLOT(inner, SLOT_##call))
typedef int32_t(CL_CALL *Query)(void *object, uint32_t name, size_t room, void *answer, size_t *size);
typedef int32_t(CL_CALL *Action)(void *object);

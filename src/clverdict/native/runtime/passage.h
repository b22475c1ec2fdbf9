/* One call that is passed on: gives its words the driver's objects, as its signature says, and keeps what it names. */
#pragma once
#include "any_call.h"
#include "objects.h"
#include "table.h"

enum { MAX_NAMED = 4096 };
typedef struct {
    uintptr_t count, list, new_event;
} WaitWords;
typedef struct {
    uintptr_t room, answer, answered;
} AnswerWords;

typedef struct {
    const Passed *passed;
    AnyCall *call;
    uintptr_t result;
    WaitWords *waits;    /* among the call's words, if it is a command; they are left as they are */
    AnswerWords *answer; /* among them, if it has one */
    char answer_letter;
    size_t answered;
    bool blocks, returns_group;
    uintptr_t group; /* its command-buffer */
    void *host;      /* of a new memory object */
    Object *queue;
    Object *named[MAX_NAMED];
    uintptr_t addresses[2];
    void *copies[MAX_NAMED];
    size_t named_count, address_count, copy_count;
} Passage;

Passage *begin_passage(const Passed *passed, AnyCall *call);
void end_passage(Passage *p);
/* Notes an object as named, and returns the driver's. */
void *name_object(Passage *p, void *handle);
uintptr_t list_inward(Passage *p, uintptr_t list, size_t count);
void passed_answer_outward(Passage *p);

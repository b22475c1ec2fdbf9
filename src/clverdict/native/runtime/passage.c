#include "passage.h"
#include "forward.h"

void *name_object(Passage *p, void *handle) {
    Object *object = ours(handle);
    if (object && p->named_count < MAX_NAMED) p->named[p->named_count++] = object;
    if (object && object->kind == QUEUE && !p->queue) p->queue = object;
    return inner_of(handle);
}

/* A copy that lasts for the call. */
static void *borrow(Passage *p, const void *bytes, size_t size) {
    if (!bytes || !size || p->copy_count == MAX_NAMED) return (void *)bytes;
    return p->copies[p->copy_count++] = copy_of(bytes, size);
}

uintptr_t list_inward(Passage *p, uintptr_t list, size_t count) {
    void **copy = borrow(p, POINTER(list), count * sizeof *copy);
    for (size_t i = 0; copy != POINTER(list) && i < count; i++) copy[i] = name_object(p, copy[i]);
    return (uintptr_t)copy;
}

/* cl_mutable_dispatch_arg_khr and cl_mutable_dispatch_config_khr. */
typedef struct {
    uint32_t index;
    size_t size;
    void *value;
} ChangedArgument;
typedef struct {
    void *command;
    uint32_t argument_count, svm_argument_count, exec_info_count, dimensions;
    ChangedArgument *arguments;
    void *rest[5];
} Change;

static void change_inward(Passage *p, Change *change) {
    if (!change) return;
    ChangedArgument *list = change->arguments = borrow(p, change->arguments, change->argument_count * sizeof *list);
    for (uint32_t i = 0; list && i < change->argument_count; i++)
        if (list[i].size == sizeof(void *)) list[i].value = POINTER(list_inward(p, (uintptr_t)list[i].value, 1));
    if (change->svm_argument_count || change->exec_info_count)
        p->addresses[0] = 1, p->address_count = 1; /* which lies in no allocation */
}

/* The words are a count, types and changes. Before version 0.9.2 of the extension there is one, for a structure. */
static void changes_inward(Passage *p, uintptr_t *words) {
    typedef struct {
        void *header[2];
        Change change;
    } OlderChange;
    typedef struct {
        void *header[2];
        uint32_t count;
        OlderChange *changes;
    } Older;
    uint32_t count = (uint32_t)words[0];
    if (count > UINT16_MAX) {
        Older *older = borrow(p, POINTER(words[0]), sizeof *older);
        older->changes = borrow(p, older->changes, older->count * sizeof *older->changes);
        for (uint32_t i = 0; older->changes && i < older->count; i++) change_inward(p, &older->changes[i].change);
        words[0] = (uintptr_t)older;
    } else {
        Change **changes = borrow(p, POINTER(words[2]), count * sizeof *changes);
        for (uint32_t i = 0; changes && i < count; i++)
            change_inward(p, changes[i] = borrow(p, changes[i], sizeof(Change)));
        words[2] = (uintptr_t)changes;
    }
}

/* Of a function that we do not know: a list of objects follows its length, as it does throughout OpenCL. */
static void guess_inward(Passage *p) {
    uintptr_t *first = p->call->words, *end = first + ANY_WORDS;
    for (uintptr_t *w = first; w + 1 < end; w++) {
        void **list = POINTER(w[1]);
        size_t count = (uint32_t)w[0], found = 0;
        if (count > MAX_NAMED || w[1] % sizeof *list) continue;
        while (found < count && ours(POINTER(os_peek(list + found, sizeof *list)))) found++;
        if (count && found == count) w[1] = list_inward(p, w[1], count);
    }
    for (uintptr_t *w = first; w < end; w++) *w = (uintptr_t)name_object(p, POINTER(*w));
}

/* Returns how many words the letter stands for. */
static size_t letter_inward(Passage *p, char letter, uintptr_t *w) {
    size_t count = 0;
    switch (letter) {
    case 'L': return sizeof(Word) / sizeof *w;
    case '[': w[1] = list_inward(p, w[1], (uint32_t)w[0]); return 2;
    case 'W': p->waits = (WaitWords *)w; return 3;
    case 'U': changes_inward(p, w); return 3;
    case 'A':
    case 'D':
    case 'd':
        p->answer = (AnswerWords *)w, p->answer_letter = letter;
        if (p->answer->answer && !p->answer->answered) p->answer->answered = (uintptr_t)&p->answered;
        return 3;
    case 'g': p->returns_group = true; return 0;
    case '.': *w = (uintptr_t)name_object(p, POINTER(*w)); break;
    case 'B': p->blocks = (uint32_t)*w; break;
    case 'G': p->group = *w; break;
    case 'H': p->host = POINTER(*w); break;
    case '*':
        if (*w) p->addresses[p->address_count++] = *w;
        break;
    case 'P':
        if (*w) *w = (uintptr_t)(p->copies[p->copy_count++] = properties_inward(POINTER(*w)));
        break;
    case 'C':
        while (*w && ((void **)*w)[count]) count += 2;
        *w = list_inward(p, *w, count + 1);
        break;
    case 'S': {
        Shape *shape = borrow(p, POINTER(*w), sizeof *shape);
        if (shape) shape->buffer = name_object(p, shape->buffer);
        *w = (uintptr_t)shape;
    }
    }
    return 1;
}

Passage *begin_passage(const Passed *passed, AnyCall *call) {
    Passage *p = calloc(1, sizeof *p);
    uintptr_t *w = call->words;
    p->passed = passed, p->call = call;
    if (!*passed->signature) guess_inward(p);
    for (const char *letter = passed->signature; *letter; letter++) w += letter_inward(p, *letter, w);
    return p;
}

void end_passage(Passage *p) {
    while (p->copy_count) free(p->copies[--p->copy_count]);
    free(p);
}

void passed_answer_outward(Passage *p) {
    const AnswerWords *w = p->answer;
    void **found = w ? POINTER(w->answer) : NULL;
    if (!found) return;
    size_t count = p->answer_letter == 'd' ? least((uint32_t)w->room, *(uint32_t *)w->answered)
                                           : least(w->room, *(size_t *)w->answered) / sizeof *found;
    for (size_t i = 0; i < count; i++) found[i] = outer(p->answer_letter == 'A' ? NONE : DEVICE, found[i]) ?: found[i];
}

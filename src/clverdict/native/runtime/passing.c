#include "passing.h"
#include "host_pointers.h"
#include "link.h"
#include "passage.h"
#include "perform.h"
#include "process.h"
#include "watches.h"

static Passed in_use[MAX_PASSED]; /* by entry point */

/* `marker` is the number of the one that it follows, or 0. */
static void note_passed(const Passage *p, Word marker, bool followed) {
    begin_record("PassedOn", 6);
    put_string(p->passed->name);
    put_uint(marker);
    put_bool(followed);
    put_uint(p->group);
    put_array(p->named_count);
    for (size_t i = 0; i < p->named_count; i++) put_uint(p->named[i]->id);
    put_array(p->address_count);
    for (size_t i = 0; i < p->address_count; i++) {
        const Allocation *a = allocation_at(POINTER(p->addresses[i]));
        put_uint(a ? a->region.number : 0);
    }
    end_record();
}

static uintptr_t call_passed(Passage *p) {
    const Object *target = p->named_count ? p->named[0] : objects;
    void *function = p->passed->function ?: FUNCTION_IN_SLOT(target->inner, p->passed->slot);
    if (!function) return p->result = p->passed->makes ? 0 : (uintptr_t)Status_INVALID_OPERATION;
    return p->result = call_any(function, p->call);
}

static void give_result(Frame *f, const Call *inward UNUSED, void *result) { f->made = result; }

/* Records a call that is over already, with its result. */
static void *stand_in(Call *call, void *result) {
    return POINTER(perform(call, &(Substitute){NULL, give_result, result}));
}

/* Records the driver's new memory object as a plain one of the same shape. NULL if there is none like it. */
static void *adopt_memory(const Passage *p, void *mem) {
    enum { CORE_FLAGS = 0x3bf, FROM_HOST = MemFlag_USE_HOST_PTR | MemFlag_COPY_HOST_PTR };
    Query of_mem = DRIVER(Query, mem, GetMemObjectInfo), of_image = DRIVER(Query, mem, GetImageInfo);
    Word flags = 0;
    size_t size = 0;
    Shape shape = {0};
    Format format = {0};
    of_mem(mem, MemInfo_TYPE, sizeof shape.type, &shape.type, NULL);
    of_mem(mem, MemInfo_FLAGS, sizeof flags, &flags, NULL);
    bool is_buffer = shape.type == MemType_BUFFER && !of_mem(mem, MemInfo_SIZE, sizeof size, &size, NULL) && size;
    Call call = {&specs[is_buffer ? CreateBuffer : CreateImage]};
    ARG(&call, context) = WORD(p->named[0]);
    ARG(&call, flags) = flags & (p->host ? CORE_FLAGS : CORE_FLAGS & ~FROM_HOST);
    if (is_buffer) {
        ARG(&call, size) = size, ARG(&call, host) = WORD(p->host);
        return stand_in(&call, mem);
    }
    size_t *sizes[] = {&shape.width, &shape.height, &shape.depth, &shape.layers};
    of_image(mem, ImageInfo_FORMAT, sizeof format, &format, NULL);
    for (uint32_t i = 0; i < 4; i++) of_image(mem, ImageInfo_WIDTH + i, sizeof(size_t), sizes[i], NULL);
    bool is_plain = shape.type >= MemType_IMAGE2D && shape.type < MemType_IMAGE1D_BUFFER;
    ARG(&call, format) = WORD(&format), ARG(&call, shape) = WORD(&shape);
    return is_plain && pixel_bytes(format.order, format.channel) ? stand_in(&call, mem) : NULL;
}

/* The first queue of each command-buffer, which it runs on unless it is told otherwise. Not every driver tells. */
static Object **queue_of_group(uintptr_t group) {
    typedef struct {
        Region region;
        Object *queue;
    } Group;
    static Regions groups;
    Group *found = numbered(&groups, group) ?: ADD_REGION(&groups, Group, {.number = group});
    return &found->queue;
}

static void note_marker(const Frame *f, void *passage) {
    note_passed(passage, f->number, true);
    EACH_REGION(HostPointer, h, &host_pointers) unguard(h); /* the driver may change them */
}

static void run_marker(Frame *f, const Call *inward, void *passage) {
    Passage *p = passage;
    *p->waits = (WaitWords){ARG(inward, waits_count), ARG(inward, waits), ARG(inward, new_event)};
    f->status = (int32_t)call_passed(p);
}

static void pass_command(Passage *p) {
    Call marker = {&specs[EnqueueMarkerWithWaitList]}, finish = {&specs[Finish]};
    ARG(&marker, queue) = ARG(&finish, queue) = WORD(p->queue);
    ARG(&marker, waits_count) = (uint32_t)p->waits->count;
    ARG(&marker, waits) = p->waits->list;
    ARG(&marker, new_event) = p->waits->new_event;
    perform(&marker, &(Substitute){note_marker, run_marker, p});
    if (p->blocks && !(int32_t)p->result) stand_in(&finish, NULL);
}

static void pass_other(Passage *p) {
    int makes = p->passed->makes;
    void *made = call_passed(p) && makes ? POINTER(p->result) : NULL;
    Object *adopted = made && makes == MEM && p->named_count ? adopt_memory(p, made) : NULL;
    os_lock();
    if (made) {
        p->result = (uintptr_t)(adopted ?: new_object(makes, made, next_number++));
        name_object(p, POINTER(p->result));
    }
    if (p->returns_group) *queue_of_group(p->group = p->result) = p->queue;
    if (!(int32_t)p->result) passed_answer_outward(p);
    if (made || !makes) note_passed(p, 0, !p->waits && (!made || adopted));
    os_unlock();
}

static uintptr_t pass_on(int index, AnyCall *call) {
    os_lock();
    rejoin_if_forked();
    note_activity(); /* the driver may touch what is watched */
    Passage *p = begin_passage(&in_use[index], call);
    if (p->group && !p->queue) p->queue = *queue_of_group(p->group);
    if (p->waits && !p->queue) p->waits->list = list_inward(p, p->waits->list, (uint32_t)p->waits->count);
    os_unlock();
    p->waits && p->queue ? pass_command(p) : pass_other(p);
    uintptr_t result = p->result;
    end_passage(p);
    return result;
}

static void *entry_for(Passed passed) {
    for (int i = 0; i < MAX_PASSED; i++) {
        if (!in_use[i].name) in_use[i] = passed, in_use[i].name = copy_of(passed.name, strlen(passed.name));
        if (in_use[i].function == passed.function && !strcmp(in_use[i].name, passed.name))
            return any_entry_point(i, pass_on);
    }
    char reason[256];
    snprintf(reason, sizeof reason,
             "%.99s is hidden from the application, which has asked for more than %d functions of extensions",
             passed.name, (int)MAX_PASSED);
    note_opaque(reason);
    return NULL;
}

void *passing_function(Object *platform, const char *name) {
    Passed passed = {.name = name, .signature = ""};
    for (const Passed *known = listed; known->name; known++)
        if (!strcmp(name, known->name)) passed = *known;
    if (!(passed.function = drivers_function(platform, name))) return NULL;
    os_lock();
    void *entry = entry_for(passed);
    os_unlock();
    return entry;
}

void fill_passing_slots(void) {
    for (const Passed *known = listed; known->name; known++)
        if (known->slot) dispatch[known->slot] = entry_for(*known);
}

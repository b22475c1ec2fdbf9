#include "forward.h"
#include "answers.h"
#include "link.h"
#include "transfers.h"
#include "turns.h"

/* The call as the driver gets it, and what its arguments point to. */
typedef struct {
    Call call;
    void *target; /* the driver's object that it is on */
    void *owned[MAX_WORDS], *argument;
    Shape shape;
    Word answered;
} Inward;

/* The lists of devices that two properties take have their own ends. */
Word *properties_inward(const Word *properties) {
    enum { MEM_DEVICE_HANDLE_LIST = 0x2051, SEMAPHORE_DEVICE_HANDLE_LIST = 0x2053 };
    size_t count = 0;
    for (; properties[count]; count += 2)
        if (properties[count] == MEM_DEVICE_HANDLE_LIST || properties[count] == SEMAPHORE_DEVICE_HANDLE_LIST)
            while (properties[count + 1]) count++;
    Word *copy = copy_of(properties, (count + 1) * sizeof *copy);
    for (size_t i = 0; i < count; i++)
        if (copy[i] == WORD(ours(POINTER(copy[i])))) copy[i] = WORD(inner_of(POINTER(copy[i])));
    return copy;
}

static void *handle_inward(Inward *in, void *handle) {
    if (!in->target && ours(handle)) in->target = inner_of(handle);
    return inner_of(handle);
}

static void **context_properties_inward(Inward *in, void **properties) {
    size_t count = 0;
    while (properties[count]) count += 2;
    void **copy = copy_of(properties, (count + 1) * sizeof *copy);
    for (size_t i = 0; i < count; i += 2)
        if (WORD(copy[i]) == ContextInfo_PLATFORM && ours(copy[i + 1]))
            in->target = copy[i + 1] = inner_of(copy[i + 1]);
    return copy;
}

static bool is_left_in_flight(const Frame *f) { return !f->blocking && (f->host || f->receives); }

static void field_inward(Frame *f, Inward *in, const Field *field) {
    Call *call = &in->call;
    Word *word = &call->words[field->at];
    void *p = POINTER(*word), **owned = &in->owned[field->at];
    switch (field->kind) {
    case P_HANDLE: *word = WORD(handle_inward(in, p)); break;
    case P_HANDLES: {
        Counted *list = counted(call, field);
        if (!list->items) break;
        void **copy = *owned = copy_of(POINTER(list->items), (size_t)list->count * sizeof *copy);
        for (Word i = 0; i < list->count; i++) copy[i] = handle_inward(in, copy[i]);
        list->items = WORD(copy);
        break;
    }
    case P_CONTEXT_PROPERTIES:
        if (p) *word = WORD(*owned = context_properties_inward(in, p));
        break;
    case P_PROPERTIES:
        if (p) *word = WORD(*owned = properties_inward(p));
        break;
    case P_SHAPE:
        if (!p) break;
        in->shape = *(Shape *)p, in->shape.buffer = inner_of(in->shape.buffer);
        *word = WORD(&in->shape);
        break;
    case P_ARGUMENT:
        if (!p || ARG(call, size) != sizeof p || !ours(*(void **)p)) break;
        in->argument = inner_of(*(void **)p);
        *word = WORD(&in->argument);
        break;
    case P_NEW_EVENT:
        if (p || may_wait_for_host(f) || is_left_in_flight(f)) *word = WORD(&f->event);
        break;
    case P_ANSWER:
    case P_ROOM:
        if (!ARG(call, answered) && (ARG(call, answer) || field->kind == P_ANSWER))
            ARG(call, answered) = WORD(&in->answered);
        break;
    case P_CALLBACK:
        if (!p || f->spec->makes == CONTEXT) break;
        bool is_build = f->spec->role == ROLE_BUILD; /* `perform` calls back, once that is over */
        ARG(call, callback) = is_build ? 0 : WORD(callback_for_driver(call));
        ARG(call, callback_data) = is_build ? 0 : WORD(new_closure(f->call, f->number));
    }
}

/* The table of a driver before OpenCL 3.1 ends before this call's slot, but it may have the extension. */
static void *suggesting_function(Object *queue) {
    enum { VERSION_3_1 = 3 << 22 | 1 << 12 };
    Object *platform = platform_of(queue);
    uint32_t version = 0;
    if (!platform) return NULL;
    DRIVER(Query, platform->inner, GetPlatformInfo)(platform->inner, PlatformInfo_NUMERIC_VERSION, sizeof version,
                                                    &version, NULL);
    void *extension = drivers_function(platform, "clGetKernelSuggestedLocalWorkSizeKHR");
    return extension ?: version >= VERSION_3_1 ? DRIVER(void *, queue->inner, GetKernelSuggestedLocalWorkSize) : NULL;
}

static void *function_of(const Call *call, void *target) {
    Object *subject = ours(subject_of(call));
    char name[64] = "cl";
    if (call->spec->id == GetKernelSuggestedLocalWorkSize) return suggesting_function(subject);
    if (call->spec->slot == BY_NAME) return drivers_function(subject ?: objects, strcat(name, call->spec->name));
    return FUNCTION_IN_SLOT(target ?: objects->inner, call->spec->slot);
}

static void put_binaries(void *program, uint8_t **binaries, size_t count) {
    size_t *sizes = calloc(count + 1, sizeof *sizes);
    if (DRIVER(Query, program, GetProgramInfo)(program, ProgramInfo_BINARY_SIZES, count * sizeof *sizes, sizes, NULL))
        count = 0;
    put_array(count);
    for (size_t i = 0; i < count; i++) put_bytes(binaries[i] ?: (uint8_t *)"", binaries[i] ? sizes[i] : 0);
    free(sizes);
}

/* By name, since their order is the driver's. */
static void put_kernel(void *kernel) {
    char name[1024] = "";
    DRIVER(Query, kernel, GetKernelInfo)(kernel, KernelInfo_FUNCTION_NAME, sizeof name - 1, name, NULL);
    put_text(name);
}

/* As our objects. Returns how many there are, or 0 if the driver will not say. */
static size_t devices_of(void *context, void **devices, size_t room) {
    size_t size = 0;
    if (DRIVER(Query, context, GetContextInfo)(context, ContextInfo_DEVICES, room, devices, &size)) return 0;
    answer_outward(ContextInfo_DEVICES, devices, size);
    for (size_t i = 0; i < size / sizeof *devices; i++)
        any_device_apart |= !ours(devices[i]) || ours(devices[i])->is_apart;
    return size / sizeof *devices;
}

static void send_return(Frame *f, const Call *inward) {
    void *devices[256], **list = f->status ? NULL : PTR(inward, answer);
    size_t room = (size_t)ARG(inward, room), count = 0; /* of bytes where it `is_answer`, or else of items */
    bool is_answer = f->spec->answers == P_ANSWER;
    if (list && is_answer) {
        count = least(*(size_t *)PTR(inward, answered), room);
        answer_outward((uint32_t)ARG(inward, name), list, count);
    } else if (list) {
        count = least(*(uint32_t *)PTR(inward, answered), room);
        results_outward(f, list, count);
    } else if (f->made && !f->status && f->spec->makes == CONTEXT &&
               (count = devices_of(f->made, devices, sizeof devices))) {
        list = devices;
    }
    begin_record("Return", 3);
    put_uint(f->number);
    put_int(f->status);
    if (list && f->spec->makes) {
        put_array(count);
        for (size_t i = 0; i < count; i++)
            f->spec->makes == KERNEL ? put_kernel(inner_of(list[i])) : put_int(id_of(list[i]));
    } else if (list && f->spec->id == GetProgramInfo && ARG(inward, name) == ProgramInfo_BINARIES) {
        put_binaries(PTR(inward, program), (uint8_t **)list, room / sizeof *list);
    } else if (list && is_answer) put_bytes(list, count);
    else if (f->made && !f->spec->makes) put_uint(WORD(f->made));
    else if (f->made && f->status) put_uint(HANDLE_DESPITE_ERROR);
    else put_nil();
    end_record();
}

static void call_driver(Frame *f, const Call *inward, void *function, const char *suffix) {
    if (f->substitute) f->substitute->run(f, inward, f->substitute->argument);
    else if (!function) f->status = Status_INVALID_OPERATION;
    else if (*suffix) f->status = answer_with_suffix(inward, suffix);
    else if (f->spec->returns == RETURNS_STATUS) f->status = (int32_t)f->spec->invoke(function, inward->words);
    else f->made = POINTER(f->spec->invoke(function, inward->words));
    if (f->status) return;
    show_as_gpu(inward);
    if (f->event && ARG(f->call, new_event) && is_left_in_flight(f)) DRIVER(Action, f->event, RetainEvent)(f->event);
}

void forward(Frame *f) {
    Inward in = {*f->call};
    EACH_FIELD(field, f->call) field_inward(f, &in, field);
    if (HAS(f->call, errcode)) ARG(&in.call, errcode) = WORD(&f->status);
    let_cpus_match(&in.call);
    void *function = function_of(f->call, in.target);
    const char *suffix = suffix_of(f->call);
    if (f->substitute && f->substitute->note) f->substitute->note(f, f->substitute->argument);

    os_unlock();
    call_driver(f, &in.call, function, suffix);
    Turn turn = take_turn(f, in.target);
    os_lock();

    /* Here, so that no other thread's call parts the return from its deliveries. */
    if (f->observes) f->orphans = ask_after_transfers();
    send_return(f, &in.call);
    note_turn(f, turn);
    for (int i = 0; i < MAX_WORDS; i++)
        if (in.owned[i]) free(in.owned[i]);
}

#include "effects.h"
#include "host_pointers.h"
#include "includes.h"
#include "loans.h"
#include "measures.h"
#include "pages.h"
#include "settings.h"
#include "turns.h"
#include "watches.h"

static void prepare_svm_map(Frame *f) {
    Allocation *a = allocation_at(PTR(f->call, address));
    if (!a) return;
    check_fresh(&a->region, &a->is_fresh, Loan_UNMAPPED_SVM);
    if (a->is_fine_grained) return;
    f->host = PTR(f->call, address), f->extent = span((size_t)ARG(f->call, size)), f->receives = true;
}

static void prepare_map(Frame *f, Object *mem) {
    const Call *call = f->call;
    const size_t *origin = PTR(call, origin);
    size_t offset = (size_t)ARG(call, offset);
    f->receives = true;
    if (f->spec->id == EnqueueMapBuffer) f->extent = within(mem, span((size_t)ARG(call, size)));
    else if (origin) {
        size_t second_pitch = mem->mem_type == MemType_IMAGE1D_ARRAY ? mem->slice_pitch : mem->row_pitch;
        f->extent = within(mem, pixels(mem, PTR(call, region), mem->row_pitch, mem->slice_pitch));
        offset = origin[0] * mem->pixel_bytes + origin[1] * second_pitch + origin[2] * mem->slice_pitch;
    }
    if (!settings.remote) return;
    if (!mem->host) f->extent = padded(f->extent);
    if (mem->host) f->made = f->host = mem->host + offset;
    else if (reach(f->extent)) f->made = f->host = allocate_mapping(full_reach(f->extent));
}

void prepare_memory(Frame *f) {
    Object *mem = ours(PTR(f->call, mem));
    if (allocates(f->spec) && settings.remote) f->made = allocate_svm((size_t)ARG(f->call, size));
    if (f->spec->id == EnqueueSVMMap) prepare_svm_map(f);
    if (f->spec->returns == RETURNS_MAPPING && mem) prepare_map(f, mem);
}

void unprepare_memory(Frame *f) {
    const Object *mem = ours(PTR(f->call, mem));
    if (f->made && f->spec->returns == RETURNS_MAPPING && !mem->host) free_mapping(f->made, full_reach(f->extent));
    if (f->made && allocates(f->spec)) os_free_pages(f->made, (size_t)ARG(f->call, size) + PAGE);
    f->made = NULL;
}

static void describe_sub_buffer(const Call *call, Object *mem) {
    const struct {
        size_t origin, size;
    } *region = PTR(call, region);
    const Object *parent = PTR(call, mem);
    mem->size = region->size, mem->lender = parent->lender;
    mem->host = parent->host ? parent->host + region->origin : NULL;
}

static void describe_image(const Call *call, Object *mem) {
    const Format *format = PTR(call, format);
    Shape older = {HAS(call, depth) ? MemType_IMAGE3D : MemType_IMAGE2D, ARG(call, width), ARG(call, height),
                   ARG(call, depth)};
    const Shape *shape = PTR(call, shape) ?: &older;
    mem->mem_type = (uint16_t)shape->type, mem->order = (uint16_t)format->order;
    mem->pixel_bytes = (uint8_t)pixel_bytes(format->order, format->channel);
    mem->size = bytes_in(described(format, shape));
    if (ours(shape->buffer)) mem->lender = ours(shape->buffer)->lender;
}

static void describe_memory(const Frame *f, Object *mem) {
    if (f->spec->id == CreateSubBuffer) return describe_sub_buffer(f->call, mem);
    if (HAS(f->call, format)) describe_image(f->call, mem);
    else mem->size = (size_t)ARG(f->call, size);
    if (!f->host || !(ARG(f->call, flags) & MemFlag_USE_HOST_PTR)) return;
    mem->host = f->host;
    if (mem->pixel_bytes) mem->row_pitch = f->extent.row_pitch, mem->slice_pitch = f->extent.slice_pitch;
    Allocation *shared = allocation_at(f->host);
    if (shared) shared->needs_mapping = false; /* the object may be mapped in its place */
    else if (!settings.replaying) add_host_pointer(mem, f->extent);
}

static void note_mapped(Frame *f) {
    Object *mem = PTR(f->call, mem);
    if (f->spec->id == EnqueueMapImage) {
        size_t *row_pitch = PTR(f->call, row_pitch), *slice_pitch = PTR(f->call, slice_pitch);
        uint32_t type = mem->mem_type;
        bool sliced = type == MemType_IMAGE3D || type == MemType_IMAGE1D_ARRAY || type == MemType_IMAGE2D_ARRAY;
        if (settings.remote) *row_pitch = f->extent.row_pitch;
        if (settings.remote && slice_pitch) *slice_pitch = sliced ? f->extent.slice_pitch : 0;
        f->extent = pixels(mem, PTR(f->call, region), *row_pitch, slice_pitch ? *slice_pitch : 0);
    }
    if (mem) f->host = f->made;
    open_mapping((Region){f->host, f->extent, f->number}, mem, ARG(f->call, flags), f->blocking);
}

static void note_allocated(const Frame *f) {
    bool is_usm = f->spec->id != SVMAlloc;
    bool is_fine_grained =
        is_usm ? f->spec->id != DeviceMemAllocINTEL : ARG(f->call, flags) & MemFlag_SVM_FINE_GRAIN_BUFFER;
    add_allocation((Region){f->made, span((size_t)ARG(f->call, size)), f->number}, is_fine_grained, is_usm);
}

/* The application has no reference to it any more. */
static void note_released(Object *object) {
    if (object->kind == KERNEL) {
        free(object->arguments);
        object->arguments = NULL, object->argument_room = 0;
    } else if (object->kind == PROGRAM) {
        free(object->source);
        object->source = NULL;
    } else if (object->kind == MEM && !settings.replaying) {
        release_host_pointer(object);
        if (!settings.remote) forget_lapsed(Loan_CLOSED_MAPPING);
    }
}

/* The further results that the reference's reply has no room for. */
static void complete_results(const Call *call) {
    Word now = HAS(call, host_time) ? (Word)(1e9 * os_seconds()) : 0;
    if (ARG(call, host_time)) *(Word *)PTR(call, host_time) = now;
    if (ARG(call, device_time)) *(Word *)PTR(call, device_time) = now;
    if (ARG(call, binary_statuses))
        memset(PTR(call, binary_statuses), 0, (size_t)ARG(call, devices_count) * sizeof(int32_t));
}

static void note_success(Frame *f) {
    const Call *call = f->call;
    const Spec *spec = f->spec;
    Object *subject = ours(subject_of(call));
    Mapping *closed = mapping_closed_by(call);
    if (ARG(call, new_event)) *(Object **)PTR(call, new_event) = new_object(EVENT, f->event, f->number);
    if (subject && spec->role == ROLE_RETAIN) subject->references++;
    if (subject && spec->role == ROLE_RELEASE) {
        drop_reference(subject);
        if (!subject->references) note_released(subject);
    }
    if (subject && spec->id == SetKernelArg && !settings.replaying) {
        void **value = ARG(call, size) == sizeof(void *) ? PTR(call, value) : NULL;
        set_argument(subject, ARG(call, index), value ? ours(*value) : NULL);
    }
    if (spec->returns == RETURNS_MAPPING || (spec->id == EnqueueSVMMap && f->host)) note_mapped(f);
    if (closed) close_mapping(closed, f->number);
    if (allocates(spec) && f->made) note_allocated(f);
    if (spec->id == SVMFree) remove_allocation(PTR(call, address), f->number, settings.remote);
    if (spec->id == EnqueueSVMFree && !ARG(call, callback))
        for (Word i = 0; i < ARG(call, addresses_count); i++)
            remove_allocation(((void **)PTR(call, addresses))[i], f->number, false);
    if (settings.remote) complete_results(call);
    if (!allocates(spec) || f->made) note_for_turns(call);
}

void take_effect(Frame *f) {
    if (!f->status) note_success(f);
    if (is_recording() && f->host) note_lent(f->number, f->host, f->extent, overwrites_host(f));
    if (!f->made || f->spec->returns != RETURNS_OBJECT) return;
    Object *made = f->made = new_object(f->spec->makes, f->made, f->number);
    const Object *original = f->spec->id == CloneKernel ? ours(subject_of(f->call)) : NULL;
    for (uint32_t i = 0; original && i < original->argument_room; i++) set_argument(made, i, original->arguments[i]);
    if (f->spec->id == CreateProgramWithSource && !settings.replaying) keep_source(made, f->call);
    if (made->kind == MEM && !f->status) describe_memory(f, made);
}

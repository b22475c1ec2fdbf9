/* lender STORY wrong|right: misuses memory that it has lent to OpenCL, or does the nearest valid thing.
 * A comment of the form `at STORY` marks the line of that story's access. */
#include "case.h"
#include <signal.h>
#include <unistd.h>

enum { COUNT = 1024, SIZE = COUNT * sizeof(int) };
static int wrong, values[COUNT];
static volatile int sink;
static cl_mem mem;

static cl_kernel bump;
static void run_on(cl_mem on) { ARG(bump, 0, on), launch(bump, COUNT, 0); }
static int *map(cl_mem of, cl_bool blocking, cl_map_flags flags, size_t size) {
    cl_int status;
    int *view = clEnqueueMapBuffer(queue, of, blocking, flags, 0, size, 0, NULL, NULL, &status);
    OK(status);
    return view;
}
static void unmap(cl_mem of, int *view) { OK(clEnqueueUnmapMemObject(queue, of, view, 0, NULL, NULL)); }
static void finish(void) { OK(clFinish(queue)); }
static cl_mem lend(int *memory, size_t size) { return clCreateBuffer(context, CL_MEM_USE_HOST_PTR, size, memory, NULL); }
static int *shared(cl_svm_mem_flags flags) {
    int *memory = clSVMAlloc(context, flags, SIZE, 0);
    OK(clEnqueueSVMMemFill(queue, memory, &(int){5}, sizeof(int), SIZE, 0, NULL, NULL));
    OK(clSetKernelArgSVMPointer(bump, 0, memory));
    finish();
    return memory;
}

static void read_after_unmap(void) {
    int *view = map(mem, CL_TRUE, CL_MAP_READ, SIZE);
    sink = view[0];
    unmap(mem, view), finish();
    if (wrong) sink = view[0]; /* at read_after_unmap */
}
static void write_after_unmap(void) {
    int *view = map(mem, CL_TRUE, CL_MAP_WRITE, SIZE);
    if (!wrong) view[77] = 1;
    unmap(mem, view);
    if (wrong) view[77] = 1;
    for (int i = 0; i < 300; i++) unmap(mem, map(mem, CL_TRUE, CL_MAP_READ, SIZE));
}
static void outside_mapping(void) {
    int *view = map(mem, CL_TRUE, CL_MAP_READ, 128);
    sink = view[wrong ? 32 : 31];
    unmap(mem, view);
}
static void write_to_read_mapping(void) {
    cl_mem staging = buffer(CL_MEM_ALLOC_HOST_PTR, SIZE, values);
    int *view = map(staging, CL_TRUE, CL_MAP_READ, SIZE);
    if (wrong) view[77] = -1;
    else fetch(buffer(0, sizeof(int), &(int){-1}), sizeof(int), view + 77); /* as with pinned memory */
    unmap(staging, view);
}
static void map_used_early(void) {
    int *view = map(mem, CL_FALSE, CL_MAP_READ, SIZE);
    if (!wrong) finish();
    sink = view[0]; /* at map_used_early */
    finish(), unmap(mem, view);
}
static void discarded_and_read(void) {
    int *view = map(mem, CL_TRUE, CL_MAP_WRITE_INVALIDATE_REGION, SIZE);
    if (!wrong) memcpy(view, values, SIZE);
    sink = view[0]; /* at discarded_and_read */
    unmap(mem, view);
}
static void discarded_and_partly_filled(void) {
    int *view = map(mem, CL_TRUE, CL_MAP_WRITE_INVALIDATE_REGION, SIZE);
    values[0] = -1;
    memcpy(view, values, wrong ? 16 : SIZE);
    unmap(mem, view), fetch(mem, SIZE, values);
}
static void destination_read_early(void) {
    static struct { char before[16]; int results[8]; char after[16]; } near = {"text", {0}, "text"};
    OK(clEnqueueReadBuffer(queue, mem, CL_FALSE, 0, sizeof near.results, near.results, 0, NULL, NULL));
    sink = (int)strlen(near.before) + near.before[15] + near.after[0] + (int)write(1, near.before, 4);
    if (wrong) sink = near.results[7]; /* at destination_read_early */
    finish();
    sink = near.results[7];
}
static void only_polled(void) {
    cl_event done;
    cl_int status = CL_QUEUED;
    OK(clEnqueueReadBuffer(queue, mem, CL_FALSE, 0, SIZE, values, 0, NULL, &done)), OK(clFlush(queue));
    while (status > 0) OK(clGetEventInfo(done, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL)), usleep(1000);
    if (!wrong) OK(clWaitForEvents(1, &done));
    sink = values[0]; /* at only_polled */
}
static void host_pointer_read(void) {
    static int input[COUNT];
    cl_mem lent = lend(values, SIZE);
    lend(input, SIZE), run_on(lent), finish();
    if (!wrong) unmap(lent, map(lent, CL_TRUE, CL_MAP_READ, SIZE)), finish();
    sink = input[0] + values[0]; /* at host_pointer_read */
    fetch(lent, SIZE, malloc(SIZE)), OK(clReleaseMemObject(lent));
}
static void host_pointer_changed(void) {
    cl_mem lent = lend(values, SIZE);
    values[500] = -1;
    if (!wrong) OK(clEnqueueWriteBuffer(queue, lent, CL_TRUE, 0, SIZE, values, 0, NULL, NULL));
    run_on(lent), fetch(lent, SIZE, values);
}
static void host_pointer_freed(void) {
    int *memory = calloc(SIZE, 1);
    cl_mem lent = lend(memory, SIZE);
    OK(clEnqueueCopyBuffer(queue, lent, mem, 0, 0, SIZE, 0, NULL, NULL)), OK(clReleaseMemObject(lent));
    if (!wrong) finish();
    free(memory);
}
static void svm_not_mapped(void) {
    int *memory = shared(0);
    OK(clEnqueueSVMMap(queue, CL_TRUE, CL_MAP_READ, memory, SIZE, 0, NULL, NULL));
    sink = memory[0];
    OK(clEnqueueSVMUnmap(queue, memory, 0, NULL, NULL)), finish();
    if (wrong) sink = memory[0]; /* at svm_not_mapped */
    clSVMFree(context, memory);
}
static void svm_freed(void) {
    int *memory = shared(CL_MEM_SVM_FINE_GRAIN_BUFFER);
    sink = memory[77];
    clSVMFree(context, memory);
    if (wrong) sink = memory[77];
}
static void svm_changed_in_flight(void) {
    int *memory = shared(CL_MEM_SVM_FINE_GRAIN_BUFFER);
    launch(bump, COUNT / 2, 0);
    memory[wrong ? 0 : COUNT - 1] = -1;
    finish();
    memory[0] = -2;
    launch(bump, COUNT / 2, 0), finish();
}

static void svm_read_in_flight(void) {
    int *memory = shared(CL_MEM_SVM_FINE_GRAIN_BUFFER);
    launch(bump, COUNT / 4, 0);
    sink = memory[wrong ? 0 : COUNT - 1];
    finish();
    sink = memory[0];
}
static void CL_CALLBACK peek(cl_event event, cl_int status, void *results) {
    sink = *(int *)results; /* at read_in_early_callback */
}
static void read_in_early_callback(void) {
    static int results[8];
    cl_event done;
    OK(clEnqueueReadBuffer(queue, mem, CL_FALSE, 0, sizeof results, results, 0, NULL, &done));
    OK(clSetEventCallback(done, wrong ? CL_RUNNING : CL_COMPLETE, peek, results));
}

static void pitch_ignored(void) {
    static char pixels[1 << 12];
    size_t origin[3] = {0}, region[3] = {13, 6, 1}, pitch;
    cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    cl_mem image = clCreateImage2D(context, CL_MEM_COPY_HOST_PTR, &format, 13, 6, 0, values, NULL);
    int *view = clEnqueueMapImage(queue, image, CL_TRUE, CL_MAP_READ, origin, region, &pitch, NULL, 0, NULL, NULL, NULL);
    memcpy(pixels, view, 6 * (wrong ? region[0] * sizeof(int) : pitch));
    if (!wrong && memcmp(pixels + 5 * pitch, values + 5 * 13, 13 * sizeof(int))) exit(1);
    unmap(image, view);
}
static void first_written_after_unmap(void) {
    int *view = map(mem, CL_TRUE, CL_MAP_WRITE, SIZE);
    unmap(mem, view), finish();
    if (wrong) view[0] = -1; /* at first_written_after_unmap */
}

static volatile int built;
static void CL_CALLBACK on_built(cl_program program, void *unused) { built++; }
static void build_not_awaited(void) {
    for (int builds = 1; builds <= (wrong ? 8 : 1); builds++) { /* on a busy machine, one callback may come in time */
        cl_program program = clCreateProgramWithSource(context, 1, &(const char *){"kernel void k(void) {}"}, NULL, NULL);
        OK(clBuildProgram(program, 0, NULL, "", on_built, NULL));
        while (!wrong && !built) usleep(1000);
        launch(kernel_of(program, "k"), 1, 0);
    }
}

/* These change what a driver gives, in a byte that no register watches. */
static void unseen_after_unmap(void) {
    int *view = map(mem, CL_TRUE, CL_MAP_WRITE, SIZE);
    unmap(mem, view), finish();
    if (wrong) view[77] = -1;
    cl_mem copy = buffer(0, SIZE, NULL);
    OK(clEnqueueCopyBuffer(queue, mem, copy, 0, 0, SIZE, 0, NULL, NULL));
    run_on(copy), fetch(copy, SIZE, values);
}
static void unseen_in_svm(void) {
    int *memory = shared(0);
    if (wrong) memory[77] = -1;
    OK(clEnqueueSVMMemcpy(queue, CL_TRUE, values, memory, SIZE, 0, NULL, NULL));
}
static void unseen_in_destination(void) {
    OK(clEnqueueReadBuffer(queue, mem, CL_FALSE, 0, SIZE, memset(values, 0, SIZE), 0, NULL, NULL)), OK(clFlush(queue));
    while (wrong && !((volatile int *)values)[77]) usleep(1000);
    if (wrong) usleep(10000), values[77] = -1;
}

static void on_signal(int number) { _exit(number); }
#define STORY(name) if (!strcmp(argv[1], #name) || !strcmp(argv[1], "all")) name(), finish()

int main(int argc, char **argv) {
    const char *source = "kernel void bump(global int *a) { a[get_global_id(0)] += 1; }";
    setup();
#ifndef _WIN32
    for (int number = 1; number < 32; number++) /* the shim must get by without any signal */
        if (number != SIGCHLD && number != SIGFPE) signal(number, on_signal);
#endif
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    OK(clBuildProgram(program, 0, NULL, "", NULL, NULL));
    bump = kernel_of(program, "bump"), wrong = argc > 2 && !strcmp(argv[2], "wrong");
    for (int i = 0; i < COUNT; i++) values[i] = i + 1;
    mem = buffer(0, SIZE, values);
    STORY(read_after_unmap); STORY(write_after_unmap); STORY(outside_mapping); STORY(write_to_read_mapping);
    STORY(map_used_early); STORY(discarded_and_read); STORY(discarded_and_partly_filled);
    STORY(destination_read_early); STORY(only_polled); STORY(host_pointer_freed); STORY(svm_not_mapped);
    STORY(svm_freed); STORY(svm_changed_in_flight); STORY(svm_read_in_flight); STORY(read_in_early_callback);
    STORY(host_pointer_read);
    STORY(host_pointer_changed); STORY(pitch_ignored); STORY(first_written_after_unmap);
    STORY(unseen_after_unmap); STORY(unseen_in_svm); STORY(unseen_in_destination); STORY(build_not_awaited);
    return 0;
}

/* For Windows: the ways to reach OpenCL. Each that gets there writes one element too far, in the kernel `overrun`.
 *
 *     load LIBRARY      finds the functions there
 *     start COMMAND     runs it, and waits
 *     leave COMMAND     runs it outside the job, as a launcher may, and ends at once
 *     alone COMMAND     runs it with an empty environment, and waits
 *     conventions LIB   makes the calls whose stack a 32-bit shim could upset, and writes nothing too far
 *     extension LIB     calls a function that only narrow/bridge.c has */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <CL/cl_gl.h>
#include <stdio.h>
#include <string.h>
#include <windows.h>

static HMODULE library;
#define CL(name) ((__typeof__(name) *)GetProcAddress(library, #name))

static cl_platform_id platform;
static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static cl_mem mem;

static void CL_CALLBACK on_build(cl_program program, void *text) { puts(text); }
static void CL_CALLBACK on_event(cl_event event, cl_int status, void *done) { SetEvent(done); }
static void CL_CALLBACK on_release(cl_mem mem, void *done) { SetEvent(done); }

static int launch(size_t items, cl_event *event) {
    const char *source = "kernel void overrun(global int *a) { a[get_global_id(0)] = 1; }";
    if (CL(clGetPlatformIDs)(1, &platform, NULL)) return 70;
    CL(clGetDeviceIDs)(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    context = CL(clCreateContext)(NULL, 1, &device, NULL, NULL, NULL);
    queue = CL(clCreateCommandQueue)(context, device, 0, NULL);
    mem = CL(clCreateBuffer)(context, CL_MEM_READ_WRITE, 7 * sizeof(int), NULL, NULL);
    cl_program program = CL(clCreateProgramWithSource)(context, 1, &source, NULL, NULL);
    CL(clBuildProgram)(program, 0, NULL, "", NULL, NULL);
    cl_kernel kernel = CL(clCreateKernel)(program, "overrun", NULL);
    CL(clSetKernelArg)(kernel, 0, sizeof mem, &mem);
    CL(clEnqueueNDRangeKernel)(queue, kernel, 1, NULL, &items, NULL, 0, NULL, event);
    CL(clReleaseKernel)(kernel);
    return CL(clFinish)(queue);
}

static int conventions(void) {
    const char *source = "kernel void other() {}";
    HANDLE done = CreateEventA(NULL, FALSE, FALSE, NULL);
    cl_event event;
    cl_int status = 0;
    launch(7, &event);
    CL(clSetEventCallback)(event, CL_COMPLETE, on_event, done);
    CL(clFinish)(queue);
    printf("event %lu\n", WaitForSingleObject(done, 20000));
    cl_program program = CL(clCreateProgramWithSource)(context, 1, &source, NULL, NULL);
    CL(clCompileProgram)(program, 0, NULL, "", 0, NULL, NULL, on_build, "built");
    printf("null %d %d\n", CL(clReleaseMemObject)(NULL), CL(clWaitForEvents)(0, NULL));
    if (CL(clCreateFromGLBuffer)) printf("gl %d\n", !CL(clCreateFromGLBuffer)(context, CL_MEM_READ_ONLY, 1, &status) && status);
    CL(clSetMemObjectDestructorCallback)(mem, on_release, done);
    CL(clReleaseMemObject)(mem);
    printf("release %lu\n", WaitForSingleObject(done, 20000));
    return 0;
}

static int extension(void) {
    CL(clGetPlatformIDs)(1, &platform, NULL);
    int(CL_API_CALL * sum)(cl_platform_id, cl_ulong, int, int) = CL(clGetExtensionFunctionAddressForPlatform)(platform, "clSumTEST");
    int total = 0;
    for (int i = 0; i <= 100; i++) total = sum(platform, 1ull << 32, total, i);
    printf("sum %d\n", total);
    return 0;
}

static int start(char *line, void *environment, BOOL waits) {
    PROCESS_INFORMATION child;
    DWORD status = 0, flags = waits ? 0 : CREATE_BREAKAWAY_FROM_JOB;
    if (!CreateProcessA(NULL, line, NULL, NULL, TRUE, flags, environment, NULL, &(STARTUPINFOA){sizeof(STARTUPINFOA)}, &child)) return 71;
    if (waits) WaitForSingleObject(child.hProcess, INFINITE), GetExitCodeProcess(child.hProcess, &status);
    return status;
}

int main(int argc, char **argv) {
    if (!strcmp(argv[1], "start")) return start(argv[2], NULL, TRUE);
    if (!strcmp(argv[1], "leave")) return start(argv[2], NULL, FALSE);
    if (!strcmp(argv[1], "alone")) return start(argv[2], "WINEDEBUG=-all\0", TRUE);
    if (!(library = LoadLibraryA(argv[2]))) return 72;
    if (!strcmp(argv[1], "extension")) return extension();
    return strcmp(argv[1], "load") ? conventions() : launch(8, NULL);
}

/* A valid program for both systems. Its kernel includes a file and prints. argv[1] names what it does afterwards. */
#include "case.h"
#ifdef _WIN32
#include <windows.h>
#define SEPARATOR "\\"
#else
#define SEPARATOR "/"
#endif

static const char *SOURCE = "#include \"deep" SEPARATOR "sum.h\"\n"
                            "kernel void add(global long *a) {\n"
                            "    a[get_global_id(0)] = SUM(get_global_id(0), 1L << 40);\n"
                            "    if (!get_global_id(0)) printf(\"%ld %.2e\\nnext\\n\", a[0], 1.5f);\n"
                            "}\n";

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
#ifdef _WIN32
    if (!strcmp(mode, "sleep")) Sleep(INFINITE);
#endif
    cl_long out[64];
    setup();
    cl_program program = clCreateProgramWithSource(context, 1, &SOURCE, NULL, NULL);
    OK(clBuildProgram(program, 0, NULL, "-I headers", NULL, NULL));
    cl_kernel kernel = kernel_of(program, "add");
    cl_mem mem = buffer(CL_MEM_READ_WRITE, sizeof out, NULL);
    ARG(kernel, 0, mem);
    launch(kernel, 64, 0);
    fetch(mem, sizeof out, out);
    OK(clFinish(queue));
    if (!strcmp(mode, "crash")) *(volatile int *)8 = 0;
#ifdef _WIN32
    if (!strcmp(mode, "orphan")) {
        WCHAR self[MAX_PATH], line[] = L"orphan sleep";
        PROCESS_INFORMATION child;
        GetModuleFileNameW(NULL, self, MAX_PATH);
        STARTUPINFOW start = {sizeof start};
        OK(!CreateProcessW(self, line, NULL, NULL, FALSE, CREATE_BREAKAWAY_FROM_JOB, NULL, NULL, &start, &child));
    }
#endif
    return 0;
}

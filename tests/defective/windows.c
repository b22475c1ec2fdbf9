/* A driver for Windows: the one that REAL names, but a launch does DEFECT. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_icd.h>
#include <windows.h>

static void crash(void) { *(volatile int *)8 = 0; }
static void hang(void) { Sleep(INFINITE); }

__declspec(dllexport) void *CL_API_CALL clGetExtensionFunctionAddress(const char *name) {
    void *(*find)(const char *) = (void *)GetProcAddress(LoadLibraryA(REAL), "clGetExtensionFunctionAddress");
    cl_int (*list)(cl_uint, cl_icd_dispatch ***, cl_uint *) = find("clIcdGetPlatformIDsKHR");
    cl_icd_dispatch **platform;
    list(1, &platform, NULL);
    VirtualProtect(*platform, sizeof **platform, PAGE_READWRITE, &(DWORD){0});
    (*platform)->clEnqueueNDRangeKernel = (void *)DEFECT;
    return find(name);
}

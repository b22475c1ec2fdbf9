"""A `CL/cl.h` made from the API table, so that a reproducer can be built where no OpenCL SDK is installed.

It has the true types and values, and finds the system's loader when the program runs.
"""

from collections.abc import Mapping

from clverdict.api import calls as c
from clverdict.api.constants import DeviceInfo, ProgramInfo, Status
from clverdict.reducing.bundle.steps import TYPES, c_types

START = """#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#ifdef _WIN32
#include <windows.h>
#define CL_API_CALL __stdcall
#define CL_FIND(name) (void *)GetProcAddress(LoadLibraryA("OpenCL.dll"), name)
#else
#include <dlfcn.h>
#define CL_API_CALL
#define CL_FIND(name) dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), name)
#endif
static void *cl_function(const char *name) {
    void *function = CL_FIND(name);
    if (!function) exit(2);
    return function;
}
typedef int8_t cl_char; typedef uint8_t cl_uchar; typedef int16_t cl_short; typedef uint16_t cl_ushort;
typedef int32_t cl_int; typedef uint32_t cl_uint; typedef int64_t cl_long; typedef uint64_t cl_ulong;
typedef float cl_float; typedef double cl_double; typedef intptr_t cl_context_properties;
typedef struct { cl_uint order, type; } cl_image_format;
typedef struct { cl_uint type; size_t sizes[6]; cl_uint levels, samples; void *buffer; } cl_image_desc;
"""
CONSTANTS = {
    **{f"CL_{one.name}": one.value for one in Status},
    "CL_DEVICE_TYPE_ALL": 0xFFFFFFFF,
    "CL_DEVICE_NAME": DeviceInfo.NAME,
    "CL_DRIVER_VERSION": DeviceInfo.DRIVER_VERSION,
    "CL_DEVICE_PLATFORM": DeviceInfo.PLATFORM,
    "CL_PROGRAM_BUILD_LOG": ProgramInfo.BUILD_LOG,
}


def _function(name: str, result: str, parameters: list[str]) -> str:
    listed = ", ".join(parameters).replace("void *", "const void *")
    return f'#define {name} (({result} (CL_API_CALL *)({listed}))cl_function("{name}"))\n'


def write(constants: Mapping[str, int]) -> str:
    """`constants` are those that the program names."""
    parts = [START, *(f"typedef void *{name};\n" for name in (*TYPES.values(), "cl_platform_id"))]
    parts += [f"#define {name} {value:#x}\n" for name, value in (CONSTANTS | dict(constants)).items()]
    parts.append(_function("clGetPlatformIDs", "cl_int", ["cl_uint", "void *", "void *"]))
    parts.append(_function("clGetExtensionFunctionAddressForPlatform", "void *", ["void *", "void *"]))
    for call in (one for one in c.CALLS if one.slot != c.BY_NAME):
        parts.append(_function(f"cl{call.__name__}", "cl_int" if call.returns == "status" else "void *", c_types(call)))
    return "".join(parts)

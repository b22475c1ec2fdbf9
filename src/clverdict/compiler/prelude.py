"""The types and macros that OpenCL C predefines, from the specification's tables. clang declares the functions."""

from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import Literal

from clverdict.api.constants import Channel, Order
from clverdict.compiler import group_prelude, media
from clverdict.compiler.target import Options, Target, language_of

SCALARS = ("char", "uchar", "short", "ushort", "int", "uint", "long", "ulong", "float", "double", "half")
WIDTHS = (2, 3, 4, 8, 16)
LOCAL_FENCE, GLOBAL_FENCE, IMAGE_FENCE = 1, 2, 4
RELAXED, ACQUIRE, RELEASE, ACQ_REL, SEQ_CST = 0, 2, 3, 4, 5
ITEM_SCOPE, GROUP_SCOPE, DEVICE_SCOPE, SYSTEM_SCOPE, SUB_GROUP_SCOPE = range(5)
NORMALIZED, ADDRESS_MASK, NEAREST, LINEAR = 1, 14, 0x10, 0x20
ADDRESS_NONE, CLAMP_TO_EDGE, CLAMP, REPEAT, MIRRORED_REPEAT = 0, 2, 4, 6, 8
NO_WAIT, WAIT_KERNEL, WAIT_WORK_GROUP = range(3)


class EnqueueStatus(IntEnum):
    """Where the API has an error of the same name, it has the same value."""

    SUCCESS, ENQUEUE_FAILURE, INVALID_QUEUE, INVALID_NDRANGE, DEVICE_QUEUE_FULL = 0, -101, -102, -160, -161
    INVALID_EVENT_WAIT_LIST, INVALID_ARG_SIZE, EVENT_ALLOCATION_FAILURE, OUT_OF_RESOURCES = -57, -51, -100, -5


_MATHS = {
    "E": "2.718281828459045235360287",
    "LOG2E": "1.442695040888963407359925",
    "LOG10E": "0.434294481903251827651129",
    "LN2": "0.693147180559945309417232",
    "LN10": "2.302585092994045684017991",
    "PI": "3.141592653589793238462643",
    "PI_2": "1.570796326794896619231322",
    "PI_4": "0.785398163397448309615661",
    "1_PI": "0.318309886183790671537768",
    "2_PI": "0.636619772367581343075535",
    "2_SQRTPI": "1.128379167095512573896159",
    "SQRT2": "1.414213562373095048801689",
    "SQRT1_2": "0.707106781186547524400844",
}
# Prefix, literal suffix, suffix of M_ names, and DIG, MANT_DIG, MAX_10_EXP, MAX_EXP, MIN_10_EXP, MIN_EXP.
_FLOATS = {
    "float": ("FLT", "f", "_F", (6, 24, 38, 128, -37, -125), "0x1.fffffep127"),
    "double": ("DBL", "", "", (15, 53, 308, 1024, -307, -1021), "0x1.fffffffffffffp1023"),
    "half": ("HALF", "h", "_H", (3, 11, 4, 16, -4, -13), "0x1.ffcp15"),
}
_MACROS: dict[str, object] = {
    "CHAR_BIT": 8,
    "SCHAR_MAX": 127,
    "SCHAR_MIN": "(-127 - 1)",
    "CHAR_MAX": "SCHAR_MAX",
    "CHAR_MIN": "SCHAR_MIN",
    "UCHAR_MAX": 255,
    "SHRT_MAX": 32767,
    "SHRT_MIN": "(-32767 - 1)",
    "USHRT_MAX": 65535,
    "INT_MAX": 2147483647,
    "INT_MIN": "(-2147483647 - 1)",
    "UINT_MAX": "0xffffffff",
    "LONG_MAX": "0x7fffffffffffffffL",
    "LONG_MIN": "(-0x7fffffffffffffffL - 1)",
    "ULONG_MAX": "0xffffffffffffffffUL",
    "MAXFLOAT": "FLT_MAX",
    "HUGE_VALF": "(__builtin_huge_valf())",
    "HUGE_VAL": "(__builtin_huge_val())",
    "INFINITY": "(__builtin_inff())",
    "NAN": '(__builtin_nanf(""))',
    "FP_ILOGB0": "INT_MIN",
    "FP_ILOGBNAN": "INT_MAX",
    "NULL": "((void *)0)",
    "CLK_LOCAL_MEM_FENCE": LOCAL_FENCE,
    "CLK_GLOBAL_MEM_FENCE": GLOBAL_FENCE,
    "CLK_IMAGE_MEM_FENCE": IMAGE_FENCE,
    "CLK_NORMALIZED_COORDS_FALSE": 0,
    "CLK_NORMALIZED_COORDS_TRUE": NORMALIZED,
    "CLK_ADDRESS_NONE": ADDRESS_NONE,
    "CLK_ADDRESS_CLAMP_TO_EDGE": CLAMP_TO_EDGE,
    "CLK_ADDRESS_CLAMP": CLAMP,
    "CLK_ADDRESS_REPEAT": REPEAT,
    "CLK_ADDRESS_MIRRORED_REPEAT": MIRRORED_REPEAT,
    "CLK_FILTER_NEAREST": NEAREST,
    "CLK_FILTER_LINEAR": LINEAR,
    "ATOMIC_VAR_INIT(value)": "(value)",
    "ATOMIC_FLAG_INIT": 0,
    "__kernel_exec(size, type)": "__kernel __attribute__((work_group_size_hint(size, 1, 1), vec_type_hint(type)))",
    "kernel_exec(size, type)": "__kernel_exec(size, type)",
    **{f"CLK_{member.name}": member.value for member in (*Order, *Channel)},
}
_TYPES = """
typedef unsigned char uchar; typedef unsigned short ushort; typedef unsigned int uint; typedef unsigned long ulong;
typedef __SIZE_TYPE__ size_t; typedef __PTRDIFF_TYPE__ ptrdiff_t;
typedef __INTPTR_TYPE__ intptr_t; typedef __UINTPTR_TYPE__ uintptr_t;
typedef uint cl_mem_fence_flags;
#pragma OPENCL EXTENSION __cl_clang_variadic_functions : enable
#ifdef __cplusplus
extern "C"
#endif
int printf(__constant const char *format, ...);
#pragma OPENCL EXTENSION __cl_clang_variadic_functions : disable
"""
_ATOMIC_TYPES = f"""
typedef enum memory_order {{ memory_order_relaxed = {RELAXED}, memory_order_acquire = {ACQUIRE},
    memory_order_release = {RELEASE}, memory_order_acq_rel = {ACQ_REL}, memory_order_seq_cst = {SEQ_CST} \
}} memory_order;
typedef enum memory_scope {{ memory_scope_work_item = {ITEM_SCOPE}, memory_scope_work_group = {GROUP_SCOPE},
    memory_scope_device = {DEVICE_SCOPE}, memory_scope_all_svm_devices = {SYSTEM_SCOPE},
    memory_scope_all_devices = {SYSTEM_SCOPE}, memory_scope_sub_group = {SUB_GROUP_SCOPE} }} memory_scope;
"""
_SUB_GROUPS_IN_1_X = """
uint __attribute__((overloadable)) get_enqueued_num_sub_groups(void);
void __attribute__((overloadable, convergent)) sub_group_barrier(cl_mem_fence_flags);
void __attribute__((overloadable, convergent)) sub_group_barrier(cl_mem_fence_flags, memory_scope);
"""
"""clang declares these only from 2.0 on, and the extension's macro promises them."""
_PIPES = """
reserve_id_t __attribute__((overloadable)) __null_reserve_id(void);
#define CLK_NULL_RESERVE_ID __null_reserve_id()
"""
_DEVICE_ENQUEUE = f"""
typedef struct {{ size_t __dimensions, __offset[3], __size[3], __local_size[3]; }} ndrange_t;
typedef int kernel_enqueue_flags_t; typedef int clk_profiling_info;
clk_event_t __attribute__((overloadable)) __null_event(void);
#define CLK_NULL_EVENT __null_event()
queue_t __attribute__((overloadable)) __null_queue(void);
#define CLK_NULL_QUEUE __null_queue()
#define CLK_ENQUEUE_FLAGS_NO_WAIT {NO_WAIT}
#define CLK_ENQUEUE_FLAGS_WAIT_KERNEL {WAIT_KERNEL}
#define CLK_ENQUEUE_FLAGS_WAIT_WORK_GROUP {WAIT_WORK_GROUP}
#define CLK_PROFILING_COMMAND_EXEC_TIME 1
#define CL_COMPLETE 0
#define CL_RUNNING 1
#define CL_SUBMITTED 2
#define CL_QUEUED 3
""" + "".join(f"#define CLK_{status.name} ({status.value})\n" for status in EnqueueStatus)
_ALWAYS_IN_2_0 = (
    "pipes device_enqueue "
    "generic_address_space atomic_order_acq_rel atomic_order_seq_cst atomic_scope_device atomic_scope_all_devices "
    "program_scope_global_variables work_group_collective_functions images read_write_images"
)


_CORE_IN_3_1 = (
    *("cl_khr_extended_bit_ops", "cl_khr_integer_dot_product", "cl_khr_subgroup_extended_types"),
    *("cl_khr_subgroup_rotate", "cl_khr_subgroup_shuffle", "cl_khr_subgroup_shuffle_relative", "cl_khr_subgroups"),
)
"""clang knows no OpenCL C 3.1. It declares these functions under 3.0 where their extension's macro is defined."""
_DOT_PRODUCTS = ("__opencl_c_integer_dot_product_input_4x8bit", "__opencl_c_integer_dot_product_input_4x8bit_packed")
FLOAT_ATOMICS = tuple(
    f"__opencl_c_ext_fp{bits}_{space}_atomic_{what}"
    for bits in (16, 32, 64)
    for space in ("global", "local")
    for what in ("add", "min_max", "load_store")
    if bits == 16 or what != "load_store"
)
ALIGNED_POINTER = "__builtin_aligned_pointer"
"""It stands in for `__builtin_assume_aligned`, whose result clang mistypes in OpenCL C."""
OWN_TEXTS = ("__FILE__", "__DATE__", "__TIME__", "__TIMESTAMP__")
"""Each compiler has its own text for these."""

Purpose = Literal["compile", "preprocess", "scan", "spell"]
"""To preprocess, OpenCL's constants keep their names. To scan, only those whose values are the compiler's do.

To spell, each has `SPELT` and its name beside its value, which shows where a string is made of it."""
SPELT = "__spelt_"


def _float_atomics(target: Target) -> list[str]:
    """Intel's driver has all the functions, and lists none of the features."""
    types = {"fp32", *(name.removeprefix("cl_khr_") for name in target.extensions)}
    listed = [name for name in FLOAT_ATOMICS if name in target.features]
    return listed or [name for name in FLOAT_ATOMICS if types.intersection(name.split("_"))]


def device_macros(target: Target, options: Options) -> list[str]:
    """The macros that describe the device and the build. Each is 1."""
    language = language_of(options, target)
    flags = [name for name in target.extensions if name != "cl_ext_cxx_for_opencl"]  # it has no macro
    if language >= 300:
        flags += target.features
    if language >= 310:
        flags += (*_CORE_IN_3_1, *_DOT_PRODUCTS)
    if language == 200:
        flags += [f"__opencl_c_{name}" for name in _ALWAYS_IN_2_0.split()]
    if "cl_khr_integer_dot_product" in flags:  # the packed form is always there, and the other is optional
        flags += [name for name in _DOT_PRODUCTS if name in target.features or name.endswith("packed")]
    if "cl_ext_float_atomics" in flags and language < 200:  # it has no functions there
        flags.remove("cl_ext_float_atomics")
    elif "cl_ext_float_atomics" in flags:
        flags += _float_atomics(target)
    if {"cl_khr_subgroups", "__opencl_c_subgroups", "cl_intel_subgroups"} & {*flags}:
        flags.append("__opencl_subgroup_builtins")
    if "__opencl_c_generic_address_space" not in flags:
        flags.append("__opencl_c_named_address_space_builtins")
    if target.images:
        flags.append("__IMAGE_SUPPORT__")
    if target.embedded:
        flags.append("__EMBEDDED_PROFILE__")
    if "-cl-fast-relaxed-math" in options.flags:
        flags.append("__FAST_RELAXED_MATH__")
    return flags


def _redefined(name: str, value: object) -> str:
    return f"#undef {name}" if value is None else f"#undef {name}\n#define {name} {value}"


def _conditions(target: Target, options: Options) -> Iterator[str]:
    yield from (f"#ifndef {flag}\n#define {flag} 1\n#endif" for flag in device_macros(target, options))
    yield f"#define __OPENCL_VERSION__ {target.version}"
    if language_of(options, target) >= 310:
        yield _redefined("__OPENCL_C_VERSION__", 310)
        yield _redefined("CL_VERSION_3_1", 310)


def _scalars(target: Target) -> list[str]:
    present = {"double": "cl_khr_fp64" in target.extensions, "half": "cl_khr_fp16" in target.extensions}
    return [name for name in SCALARS if present.get(name, True)]


def _definitions(target: Target, options: Options, purpose: Purpose) -> Iterator[str]:
    language = language_of(options, target)
    yield _TYPES
    if language >= 200 or {"cl_khr_subgroups", "cl_intel_subgroups"} & {*target.extensions}:
        yield _ATOMIC_TYPES
    if language < 200 and "cl_khr_subgroups" in target.extensions:
        yield _SUB_GROUPS_IN_1_X
    features = device_macros(target, options)
    if "__opencl_c_pipes" in features:
        yield _PIPES
    if "__opencl_c_device_enqueue" in features:
        yield _DEVICE_ENQUEUE
    yield from (f"#pragma OPENCL EXTENSION cl_khr_fp{bits} : enable" for bits in (16, 64))
    macros = _MACROS | ({"NULL": "nullptr"} if options.cxx else {})
    for scalar in _scalars(target):
        yield from (f"typedef {scalar} {scalar}{n} __attribute__((ext_vector_type({n})));" for n in WIDTHS)
        macros |= {f"as_{scalar}{n}(x)": f"__builtin_astype((x), {scalar}{n})" for n in ("", *WIDTHS)}
        if scalar in _FLOATS:
            prefix, suffix, maths, counts, largest = _FLOATS[scalar]
            names = ("DIG", "MANT_DIG", "MAX_10_EXP", "MAX_EXP", "MIN_10_EXP", "MIN_EXP")
            values = dict(zip(names, map(str, counts), strict=True)) | {"RADIX": "2", "MAX": largest + suffix}
            values |= {"MIN": f"0x1p{counts[5] - 1}{suffix}", "EPSILON": f"0x1p{1 - counts[1]}{suffix}"}
            macros |= {f"{prefix}_{name}": value for name, value in values.items()}
            macros |= {f"M_{name}{maths}": value + suffix for name, value in _MATHS.items()}
    macros |= {f"as_{t}(x)": f"__builtin_astype((x), {t})" for t in ("size_t", "ptrdiff_t", "intptr_t", "uintptr_t")}
    if purpose == "spell":  # in #if, the added name counts as 0
        macros = {name: f"({value} + {SPELT}{name.partition('(')[0]})" for name, value in macros.items()}
    yield from (f"#define {name} {value}" for name, value in macros.items())
    yield "#pragma OPENCL EXTENSION cl_khr_fp16 : disable"


def _aligned_pointers(has_generic: bool) -> Iterator[str]:
    yield f"#define __builtin_assume_aligned(...) {ALIGNED_POINTER}(__VA_ARGS__)"
    for space in ("__global", "__constant", "__local", "__private", *["__generic"] * has_generic):
        header = f"{space} void *__attribute__((__overloadable__)) {ALIGNED_POINTER}(const volatile {space} void *"
        yield f"{header}, size_t); {header}, size_t, size_t);"


def prelude(target: Target, options: Options, purpose: Purpose, texts: Sequence[bytes]) -> str:
    """Overloads take time to read, so they are left out unless the source's `texts` may call them."""
    lines = ["#pragma clang system_header", *_conditions(target, options)]
    if purpose != "preprocess":
        lines += _definitions(target, options, purpose)
    if purpose == "compile" and any(group_prelude.GROUP_FUNCTION.search(text) for text in texts):
        lines.append("#pragma OPENCL EXTENSION cl_khr_fp16 : enable")
        lines += group_prelude.declarations(device_macros(target, options), _scalars(target))
        lines.append("#pragma OPENCL EXTENSION cl_khr_fp16 : disable")
    if purpose == "compile":
        lines += media.declarations(target.extensions, texts)
    if purpose == "compile" and any(b"assume_aligned" in text for text in texts):
        lines += _aligned_pointers("__opencl_c_generic_address_space" in device_macros(target, options))
    if purpose == "scan":  # a macro's own name stays in its expansion, and counts as 0 in #if
        lines += (_redefined(name, name) for name in OWN_TEXTS)
        lines.append(_redefined("__OPENCL_VERSION__", f"(__OPENCL_VERSION__ + {target.version})"))
        lines += (_redefined(name, f"({name} + {_MACROS[name]})") for name in ("FP_ILOGB0", "FP_ILOGBNAN"))
    lines += (_redefined(name, value) for name, value in target.macros)
    return "\n".join(lines) + "\n"

"""Writes `repro.c`: one C99 file for Linux and Windows, 32 and 64 bits, with nothing that MSVC lacks."""

import math
import re
import textwrap
from collections import Counter
from collections.abc import Iterator
from typing import Any

from clverdict.api import calls as c
from clverdict.reducing.bundle import steps as s
from clverdict.reducing.bundle.steps import C_TYPES, Expression, Program, code_of, filled, literal

WIDTH = 120
CMAKE = """cmake_minimum_required(VERSION 3.13)
project(repro C)
find_package(OpenCL REQUIRED)
add_executable(repro repro.c)
set_target_properties(repro PROPERTIES C_STANDARD 99)
target_link_libraries(repro OpenCL::OpenCL)
if(WIN32 AND CMAKE_SIZEOF_VOID_P EQUAL 4) # addresses above 2 GiB
  target_link_options(repro PRIVATE $<IF:$<BOOL:${MSVC}>,/LARGEADDRESSAWARE,LINKER:--large-address-aware>)
endif()
"""
HEAD = """#define _CRT_SECURE_NO_WARNINGS
#define _CRT_NONSTDC_NO_WARNINGS
#define _DEFAULT_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
"""
CHECK = """
static int end(int status) {
    if (status < 2) puts(status ? "WRONG" : "right");
    return status;
}

static void check(cl_int status, const char *call, int exit_status) {
    if (status == CL_SUCCESS) return;
    printf("%s: expected CL_SUCCESS, actual %d\\n", call, status);
    exit(ENDING);
}
#define CHECK(call) check(call, #call, 2)
"""
PLACE = """
/* Memory whose address has these low 32 bits. A 32-bit process gets the low 21 and the top one. */
#ifdef _WIN32
#include <windows.h>
#define PAGES(at, size) VirtualAlloc(at, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE)
#else
#include <sys/mman.h>
#define PAGES(at, size) mmap(at, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
#endif
static void *place(cl_ulong address, const void *content, size_t size) {
    for (cl_ulong step = 0; step < 1024; step++) {
        cl_ulong wide = address + ((step + 16) << 32);
        cl_ulong narrow = (address & 0x80000000u) | ((address + (step << 21)) & 0x7fffffffu);
        char *at = (char *)(size_t)((sizeof at == 8 ? wide : narrow) >> 16 << 16);
        if (PAGES(at, 0x10000 + size) == at) return memcpy(at + (size_t)(address & 0xffff), content, size);
    }
    check(CL_OUT_OF_HOST_MEMORY, "place", 2);
    return NULL;
}
"""
EXTENSION = """
static void *extension(cl_device_id device, const char *name) {
    cl_platform_id platform;
    CHECK(clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof platform, &platform, NULL));
    void *function = clGetExtensionFunctionAddressForPlatform(platform, name);
    check(function ? CL_SUCCESS : CL_INVALID_OPERATION, name, 2);
    return function;
}
"""
RUN = """
static int run(int wanted) {
    cl_platform_id platforms[16];
    cl_device_id devices[64], device = NULL;
    cl_uint platform_count, count;
    int seen = 0;
    CHECK(clGetPlatformIDs(16, platforms, &platform_count));
    for (cl_uint p = 0; p < platform_count && p < 16; p++) {
        if (clGetDeviceIDs(platforms[p], CL_DEVICE_TYPE_ALL, 64, devices, &count) != CL_SUCCESS) continue;
        for (cl_uint d = 0; d < count && d < 64; d++, seen++) {
            char name[1024], version[1024];
            CHECK(clGetDeviceInfo(devices[d], CL_DEVICE_NAME, sizeof name, name, NULL));
            CHECK(clGetDeviceInfo(devices[d], CL_DRIVER_VERSION, sizeof version, version, NULL));
            printf("%c device %d: %s, driver %s\\n", seen == wanted ? '*' : ' ', seen, name, version);
            if (seen == wanted) device = devices[d];
        }
    }
    if (!device) return puts("there is no such device"), 2;
    fflush(stdout);
    return test(device) != 0;
}
"""
WATCH = """
#ifdef _WIN32
#include <io.h>
#include <wchar.h>
#include <windows.h>
static int run_in_child(int wanted) {
    wchar_t path[4096], command[64];
    STARTUPINFOW start = {0};
    PROCESS_INFORMATION child;
    DWORD status = 0;
    start.cb = sizeof start, start.dwFlags = STARTF_USESTDHANDLES;
    start.hStdOutput = (HANDLE)_get_osfhandle(1), start.hStdError = (HANDLE)_get_osfhandle(2);
    GetModuleFileNameW(NULL, path, 4096);
    swprintf(command, 64, L"repro --device %d --child", wanted);
    SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX);
    if (!CreateProcessW(path, command, NULL, NULL, TRUE, 0, NULL, NULL, &start, &child)) return CHILD + 2;
    if (WaitForSingleObject(child.hProcess, SECONDS ? 1000 * SECONDS : INFINITE))
        TerminateProcess(child.hProcess, HUNG);
    WaitForSingleObject(child.hProcess, INFINITE);
    GetExitCodeProcess(child.hProcess, &status);
    return (int)status;
}
#else
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>
static int run_in_child(int wanted) {
    int status;
    pid_t child = fork();
    if (!child) {
        is_child = 1;
        alarm(SECONDS);
        status = run(wanted);
        fflush(stdout);
        _Exit(CHILD + status);
    }
    if (child < 0 || waitpid(child, &status, 0) < 0) return CHILD + 2;
    return WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status) == SIGALRM ? HUNG : -WTERMSIG(status);
}
#endif

static int watch(int wanted) {
    int status = run_in_child(wanted);
    if (status >= CHILD && status <= CHILD + 2) return status - CHILD;
    if (status == HUNG) printf("expected an end, actual none after %d s\\n", SECONDS);
    else printf("expected a normal end, actual a crash with status %d (%#x)\\n", status, (unsigned)status);
    return 1;
}
"""
OVERHEAR = """
static int by_value(const void *a, const void *b) { return *(const char *)a - *(const char *)b; }

/* A kernel prints to the standard output of its process. */
static int overhear(int wanted) {
    static char text[1 << 20], want[] = EXPECTED;
    FILE *heard = tmpfile();
    int console = dup(1), length = 0, status;
    if (!heard) return puts("cannot make a temporary file"), 2;
    fflush(stdout);
    dup2(fileno(heard), 1);
    status = watch(wanted);
    fflush(stdout);
    dup2(console, 1);
    rewind(heard);
    for (int c; (c = getc(heard)) != EOF && length < (int)sizeof text - 1; text[length++] = (char)c)
        if (c == '\\n' && length && text[length - 1] == '\\r') length--;
    text[length] = 0;
    printf("%s\\nExpected:\\n%s\\n", text, want);
    char *got = strstr(text, OUTPUT_BEGINS "\\n");
    if (status || !got) return status ? status : 2;
    got += sizeof OUTPUT_BEGINS;
    if (ANY_ORDER) /* the output of several work-items may be mixed in any way */
        qsort(want, strlen(want), 1, by_value), qsort(got, strlen(got), 1, by_value);
    return strcmp(want, got) != 0;
}
"""
MAIN = """
int main(int argc, char **argv) {
    int wanted = 0, status = 0;
    for (int i = 1; i < argc; i++) {
        if (!strcmp(argv[i], "--device") && i + 1 < argc) wanted = atoi(argv[++i]);
OPTIONS        else return puts("usage: repro [--device N]USAGE"), 2;
    }
    for (int i = 0; i < RUNS && !status; i++) status = TRY;
    status = ENDING;
    fflush(stdout);
    _Exit(status); /* a driver's own teardown is no part of the test */
}
"""
WATCHED_OPTIONS = """        else if (!strcmp(argv[i], "--direct")) is_direct = 1; /* in this process, for a debugger */
        else if (!strcmp(argv[i], "--child")) is_direct = is_child = 1;
"""
LONGEST_LITERAL, LONGEST_PIECE = 60000, 4000
"""MSVC takes no string of 64 KiB, and none of 16 KiB in one piece."""


def number(value: Any, code: str) -> str:
    if code in "fd":
        special = "NAN" if math.isnan(value) else "-INFINITY" if value < 0 else "INFINITY"
        return f"{value}{'f' * (code == 'f')}" if math.isfinite(value) else special
    if code in "qQ" and abs(int(value)) >= 1 << 31:
        return f"{value}ULL" if code == "Q" else f"({int(value) + 1}LL - 1)"
    return f"{value}u" if code == "I" and value >= 1 << 31 else str(value)


def _expression(e: Expression) -> str:
    if isinstance(e, s.Items):
        items = [_expression(item) for item in e.items]
        if e.ctype == "cl_image_desc":
            items[-1] = f"{{{items[-1]}}}"
        if e.ctype == "cl_context_properties":
            items[1] = f"({e.ctype}){items[1]}"
        items = (
            [number(int(item), "Q" if e.ctype == "cl_ulong" else "q") for item in items]
            if e.ctype.endswith("long")
            else items
        )
        return f"&({e.ctype}){{{', '.join(items)}}}" if "image" in e.ctype else f"({e.ctype}[]){{{', '.join(items)}}}"
    if isinstance(e, s.Offset):
        return f"(char *){e.base} + {e.bytes}"
    if isinstance(e, s.Place):
        return f"&{e.name}"
    return "NULL" if e is None else literal(e) if isinstance(e, bytes) else e.replace("POINTER_SIZE", "sizeof(cl_mem)")


def _wrapped(text: str) -> list[str]:
    if '"' in text:
        return [text]
    return textwrap.wrap(text, WIDTH - 4, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False)


def _array(step: s.Array) -> Iterator[str]:
    code, count = code_of(step.values), len(step.values)
    name = f"{step.name}_content" if step.address else step.name
    start, listed = (
        f"static {C_TYPES[code]} {name}[{count}]",
        [number(value, code) for value in step.values] if step.form == "listed" else [],
    )
    if listed:
        sparse = [f"[{index}]={text}" for index, text in enumerate(listed) if text not in ("0", "0.0", "0.0f")]
        yield from _wrapped(
            f"{start} = {{{', '.join(min(listed, sparse, key=lambda items: len(''.join(items)) + 2 * len(items)))}}};"
        )
    else:
        yield start + ";"
        if step.form == "pattern" or any(step.values[:1].tobytes()):
            value = f"({C_TYPES[code]})(1 + i % 199)" if step.form == "pattern" else number(step.values[0], code)
            yield f"for (size_t i = 0; i < {count}; i++) {name}[i] = {value};"
    if step.address:
        yield f"void *{step.name} = place({step.address:#x}u, {name}, sizeof {name});"


def _invoke(step: s.Invoke) -> Iterator[str]:
    name, arguments, failure = (
        f"cl{step.call.__name__}",
        [_expression(one) for one in step.arguments],
        1 if step.is_fault else 2,
    )
    if step.call.returns in c.WITH_ERRCODE:
        arguments.append("&status")
    call = f"{name}({', '.join(arguments)})"
    if step.due:
        yield from _wrapped(f"{call};" if step.call.returns in c.WITH_ERRCODE else f"status = {call};")
        if step.is_fault:
            yield f'if (status != {step.due}) return printf("{name}: expected {step.due}, actual %d\\n", status), 1;'
    elif step.result:
        yield from _wrapped(f"{step.result.ctype} {step.result.name} = {call};".replace("* ", "*", 1))
        status = (
            "status" if step.call.returns != "address" else f"{step.result.name} ? CL_SUCCESS : CL_OUT_OF_RESOURCES"
        )
        if step.must_be_null:
            yield f'if (status && {step.result.name}) return puts("{name}: expected NULL, actual a handle"), 1;'
        else:
            yield f'check({status}, "{name}", {failure});'
    elif step.call is c.BuildProgram:
        yield f"status = {call};"
        yield (
            f"if (status && !clGetProgramBuildInfo({arguments[0]}, device, CL_PROGRAM_BUILD_LOG, sizeof text, text,"
            " NULL)) puts(text);"
        )
        yield f'check(status, "{name}", {failure});'
    else:
        yield from _wrapped(
            f"{call};"
            if step.call.returns == "nothing"
            else f'check({call}, "{name}", 1);'
            if step.is_fault
            else f"CHECK({call});"
        )


def _check(step: s.Check) -> Iterator[str]:
    is_half, step = step.code == "e", step._replace(code=step.code.replace("e", "H"))
    ctype, real = C_TYPES[step.code], step.code in "fd"
    loose = any(one.tolerance for one in step.witnesses)
    rows = (
        f'{{"{one.label}", {one.offset}, {number(one.expected, step.code)}{f", {one.tolerance!r}" * loose}}},'
        for one in step.witnesses
    )
    yield (
        f"const struct {{ const char *label; size_t offset; {ctype} value;{' double tolerance;' * loose} }}"
        " expected[] = {"
    )
    yield from (
        "    " + line.replace("\0", " ")
        for line in textwrap.wrap(" ".join(row.replace(" ", "\0") for row in rows), WIDTH - 8, break_on_hyphens=False)
    )
    yield "};"
    yield "for (size_t i = 0; i < sizeof expected / sizeof *expected; i++) {"
    yield f"    {ctype} want = expected[i].value, got;"
    yield f"    memcpy(&got, (char *){step.memory} + expected[i].offset, sizeof got);"
    tests = ["!memcmp(&got, &want, sizeof got)"] + ["(got != got && want != want)"] * real
    tests += ["((got & 0x7fff) > 0x7c00 && (want & 0x7fff) > 0x7c00)"] * is_half
    tests += ["(expected[i].tolerance && (got > want ? got - want : want - got) <= expected[i].tolerance)"] * loose
    yield from ("    " + line for line in _wrapped(f"if ({' || '.join(tests)}) continue;"))
    shown, cast = (
        ("%.17g" if step.code == "d" else "%.9g", "")
        if real
        else ("%llu", "(unsigned long long)")
        if step.code.isupper()
        else ("%lld", "(long long)")
    )
    yield f'    printf("%s expected {shown}, actual {shown}\\n", expected[i].label, {cast}want, {cast}got);'
    yield "    wrong++;"
    yield "}"


def _statements(program: Program) -> Iterator[str]:
    for step in program.steps:
        if isinstance(step, s.Array):
            yield from _array(step)
        elif isinstance(step, s.Variable):
            yield f"{step.ctype} {step.name};"
        elif isinstance(step, s.Invoke):
            yield from _invoke(step)
        elif isinstance(step, s.Copy):
            yield f"memcpy({_expression(step.target)}, ({_expression(step.source)}), {step.size});"
        elif isinstance(step, s.CopyRows):
            row, layer = program.pitches[step.mapping]
            sides = [
                f"(char *){step.mapping} + i / {step.box.rows} * {layer} + i % {step.box.rows} * {row}",
                f"(char *){step.packed} + i * {step.box.width}",
            ]
            yield f"for (size_t i = 0; i < {step.box.rows * step.box.slices}; i++)"
            yield f"    memcpy({', '.join(sides[:: -1 if step.outward else 1])}, {step.box.width});"
        else:
            yield from _check(step)


def _test(program: Program) -> Iterator[str]:
    yield "cl_int status = CL_SUCCESS;"
    yield "int wrong = 0;"
    for call in program.by_name:
        name, returned = f"cl{call.__name__}", "cl_int " if call.returns == "status" else "void *"
        yield from _wrapped(f"{returned}(CL_API_CALL *{name})({', '.join(s.c_types(call))});")
        yield f'*(void **)&{name} = extension(device, "{name}");'
    if any(isinstance(step, s.Invoke) and step.call is c.BuildProgram for step in program.steps):
        yield "static char text[1 << 16];"
    if program.expectation.rule == "wrong-printf":
        yield "puts(OUTPUT_BEGINS), fflush(stdout);"
    yield from _statements(program)
    yield "return wrong;"


def _text(name: str, text: bytes) -> str:
    if len(text) > LONGEST_LITERAL:
        items = ", ".join(str(byte) if byte < 128 else f"'\\{byte:o}'" for byte in text)
        return "\n".join(_wrapped(f"static const char {name}[] = {{{items}, 0}};"))
    lines = text.splitlines(keepends=True)
    pieces = [line[at : at + LONGEST_PIECE] for line in lines for at in range(0, len(line), LONGEST_PIECE)]
    return f"static const char {name}[] =\n" + "\n".join(f"    {literal(piece)}" for piece in pieces or [b""]) + ";"


def _harness(expectation: s.Expectation) -> tuple[str, str]:
    """What comes before the test, and what after it."""
    if not expectation.needs_child:
        main = filled(MAIN, OPTIONS="", USAGE="", RUNS=expectation.runs, TRY="run(wanted)", ENDING="end(status)")
        return filled(CHECK, ENDING="end(exit_status)"), RUN + main
    prints = expectation.rule == "wrong-printf"
    before = f"\nenum {{ CHILD = {s.CHILD_STATUS}, HUNG = CHILD + 3, SECONDS = {expectation.seconds} }};\n"
    before += f'#define OUTPUT_BEGINS "{s.OUTPUT_BEGINS}"\n' * prints + "static int is_direct, is_child;\n"
    overhear = filled(OVERHEAR, EXPECTED=literal(expectation.printed), ANY_ORDER=int(expectation.any_order))
    main = filled(
        MAIN,
        OPTIONS=WATCHED_OPTIONS,
        USAGE=" [--direct]",
        RUNS=expectation.runs,
        TRY=f"is_direct ? run(wanted) : {'overhear' if prints else 'watch'}(wanted)",
        ENDING="is_child ? CHILD + status : is_direct ? status : end(status)",
    )
    return before + filled(CHECK, ENDING="is_child * CHILD + exit_status"), RUN + WATCH + overhear * prints + main


def write(program: Program, title: str) -> str:
    *lines, last = _test(program)
    uses = Counter(re.findall(r"\w+", re.sub(r'"(?:\\.|[^"])*"', "", "\n".join(lines))))
    made = (step.result.name for step in program.steps if isinstance(step, s.Invoke) and step.result and not step.due)
    lines += [f"(void){name};" for name in made if uses[name] == 1]
    body = "".join(f"    {line}\n" for line in (*lines, last))
    summary = s.summary(title).replace("*/", "* /").replace("/*", "/ *").replace("??", "?")
    parts = ["/* " + "\n * ".join(textwrap.wrap(summary, WIDTH - 3)) + " */\n", HEAD]
    parts += ["#include <math.h>\n"] * ("NAN" in body or "INFINITY" in body)
    parts += [f"#define {name} {value:#x}\n" for name, value in program.constants.items() if name.endswith("_INTEL")]
    parts += [f"\n{_text(name, text)}\n" for name, text in program.sources.items()]
    before, after = _harness(program.expectation)
    parts += [before, PLACE * program.places_memory, EXTENSION * bool(program.by_name)]
    return "".join([*parts, f"\nstatic int test(cl_device_id device) {{\n{body}}}\n", after])

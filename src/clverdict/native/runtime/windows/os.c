/* `os.h` for Windows: the process, threads, memory and code. */
#include "win.h"
#include <fcntl.h>
#include <io.h>

uint32_t os_process_id(void) { return GetCurrentProcessId(); }

const char *os_variable(const char *name) {
    DWORD room = GetEnvironmentVariableW(WIDE(name), NULL, 0);
    if (!room) return NULL;
    wchar_t *wide = calloc(room, sizeof *wide);
    GetEnvironmentVariableW(WIDE(name), wide, room);
    char *value = narrow_copy(wide);
    free(wide);
    return value;
}

void os_working_directory(char path[PATH_BYTES]) {
    Wide wide;
    narrow(GetCurrentDirectoryW(PATH_BYTES, wide.text) - 1 < PATH_BYTES - 1 ? wide.text : L"C:\\", path);
}

void os_on_fork(void (*in_child)(void) UNUSED) {}

static HANDLE output;

/* A job object ends it. A driver with a C library of its own finds standard output by its handle. */
void os_become_worker(void) {
    enum { SHARED = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE };
    Wide folder, path;
    SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX | SEM_NOOPENFILEERRORBOX);
    _setmode(0, _O_BINARY);
    GetTempPathW(MAX_PATH, folder.text);
    GetTempFileNameW(folder.text, L"clv", 0, path.text);
    output = CreateFileW(path.text, GENERIC_READ, SHARED, NULL, OPEN_EXISTING, FILE_FLAG_DELETE_ON_CLOSE, NULL);
    HANDLE written =
        CreateFileW(path.text, FILE_APPEND_DATA | FILE_READ_ATTRIBUTES, SHARED, NULL, OPEN_EXISTING, 0, NULL);
    if (output == INVALID_HANDLE_VALUE || written == INVALID_HANDLE_VALUE)
        die("the worker cannot make a temporary file");
    freopen("NUL", "wb", stdout); /* it may have had no descriptor */
    _dup2(_open_osfhandle((intptr_t)written, _O_BINARY), _fileno(stdout));
    SetStdHandle(STD_OUTPUT_HANDLE, written);
}

size_t os_take_output(uint8_t *bytes, size_t room) {
    DWORD done = 0;
    fflush(stdout);
    return ReadFile(output, bytes, (DWORD)room, &done, NULL) ? done : 0;
}

void os_exit_at_once(void) {
    for (;;) TerminateProcess(GetCurrentProcess(), 0);
}

static SRWLOCK lock = SRWLOCK_INIT;
static CONDITION_VARIABLE changed = CONDITION_VARIABLE_INIT;

void os_lock(void) { AcquireSRWLockExclusive(&lock); }
bool os_try_lock(void) { return TryAcquireSRWLockExclusive(&lock); }
void os_unlock(void) { ReleaseSRWLockExclusive(&lock); }
void os_wait_a_second(void) { SleepConditionVariableSRW(&changed, &lock, 1000, 0); }
void os_wake_all(void) { WakeAllConditionVariable(&changed); }

void os_once(void (*function)(void)) {
    static INIT_ONCE once = INIT_ONCE_STATIC_INIT;
    BOOL is_first = FALSE;
    if (!InitOnceBeginInitialize(&once, 0, &is_first, NULL) || !is_first) return;
    function();
    InitOnceComplete(&once, 0, NULL);
}

typedef struct {
    void *(*run)(void *), *argument;
} Task;

static DWORD WINAPI run_task(void *copy) {
    Task task = *(Task *)copy;
    free(copy);
    task.run(task.argument);
    return 0;
}

bool os_start_thread(void *(*run)(void *), void *argument) {
    HANDLE thread = CreateThread(NULL, 0, run_task, copy_of(&(Task){run, argument}, sizeof(Task)), 0, NULL);
    return thread && CloseHandle(thread);
}

double os_seconds(void) {
    LARGE_INTEGER count, per_second;
    QueryPerformanceCounter(&count);
    QueryPerformanceFrequency(&per_second);
    return (double)count.QuadPart / (double)per_second.QuadPart;
}

void os_sleep(double seconds) { seconds < 1e-3 ? (void)SwitchToThread() : Sleep((DWORD)(1e3 * seconds)); }

void *os_reserve(size_t size) { return VirtualAlloc(NULL, size, MEM_RESERVE, PAGE_READWRITE); }
bool os_commit(void *start, size_t size) { return VirtualAlloc(start, size, MEM_COMMIT, PAGE_READWRITE); }

/* The allocation itself begins at a multiple of 64 KiB. */
void *os_pages(void *address, size_t size) {
    void *pages = VirtualAlloc(address, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
    return pages && address ? address : pages;
}

void os_free_pages(void *pages, size_t size UNUSED) {
    MEMORY_BASIC_INFORMATION about;
    if (VirtualQuery(pages, &about, sizeof about)) VirtualFree(about.AllocationBase, 0, MEM_RELEASE);
}

bool os_mapped(const void *start, size_t size) {
    MEMORY_BASIC_INFORMATION about;
    uintptr_t at = (uintptr_t)start, end = at + size;
    if (end < at) return false;
    for (; at < end; at = (uintptr_t)about.BaseAddress + about.RegionSize) {
        if (!VirtualQuery((void *)at, &about, sizeof about) || about.State != MEM_COMMIT) return false;
        if (about.Protect & (PAGE_NOACCESS | PAGE_GUARD)) return false;
    }
    return true;
}

Word os_peek(const void *address, size_t size) {
    Word value = 0;
    if (os_mapped(address, size)) memcpy(&value, address, size);
    return value;
}

/* What the library needs is looked for beside it too, as Khronos's loader has it. */
void *os_symbol(const char *library, const char *name, bool complains) {
    Wide path = widened(library);
    DWORD mode;
    for (wchar_t *c = path.text; *c; c++)
        if (*c == L'/') *c = L'\\';
    SetThreadErrorMode(SEM_FAILCRITICALERRORS, &mode); /* no dialog for one of the other width */
    HMODULE module = LoadLibraryExW(path.text, NULL, wcschr(path.text, L'\\') ? LOAD_WITH_ALTERED_SEARCH_PATH : 0);
    DWORD error = GetLastError();
    SetThreadErrorMode(mode, NULL);
    if (module) return GetProcAddress(module, name);
    char complaint[PATH_BYTES];
    const char *why = error == ERROR_BAD_EXE_FORMAT  ? "it is no library of this width"
                      : error == ERROR_MOD_NOT_FOUND ? "it, or a library that it needs, is missing"
                                                     : "it cannot be loaded";
    snprintf(complaint, sizeof complaint, "%s: %s (error %lu)\n", library, why, error);
    if (complains) fputs(complaint, stderr), fflush(stderr);
    return NULL;
}

void *os_python_symbol(const char *name) {
    static HMODULE python;
    for (int minor = 9; !python && minor < 20; minor++) { /* 3.9 is the first that has all that we call */
        char library[32];
        snprintf(library, sizeof library, "python3%d.dll", minor);
        python = GetModuleHandleA(library);
    }
    return python ? GetProcAddress(python, name) : NULL;
}

int os_stack(void **frames, int room) { return RtlCaptureStackBackTrace(0, (DWORD)room, frames, NULL); }

static HMODULE module_with(const void *code) {
    HMODULE module = NULL;
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT, code,
                       &module);
    return code ? module : NULL;
}

const uint8_t *os_module(const void *code, char path[PATH_BYTES]) {
    HMODULE module = module_with(code);
    Wide wide;
    narrow(module && GetModuleFileNameW(module, wide.text, PATH_BYTES) ? wide.text : L"", path);
    return *path ? (uint8_t *)module : NULL;
}

static bool names_c_library(const char *name) {
    static const char *const starts[] = {"api-ms-win-crt", "ucrtbase", "msvcr", "vcruntime"};
    for (size_t i = 0; i < sizeof starts / sizeof *starts; i++)
        if (!_strnicmp(name, starts[i], strlen(starts[i]))) return true;
    return false;
}

/* A module that imports no C library is one, or has one linked in. */
bool os_may_be_c_library(const void *code) {
    char path[PATH_BYTES];
    HMODULE module = (HMODULE)os_module(code, path);
    if (!module || names_c_library(strrchr(path, '\\') ? strrchr(path, '\\') + 1 : path)) return true;
    for (const IMAGE_IMPORT_DESCRIPTOR *library = imports_of(module); library->Name; library++)
        if (names_c_library(in_module(module, library->Name))) return false;
    return true;
}

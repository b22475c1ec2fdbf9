/* `os.h` for Windows: evidence that the application touched memory.
 *
 * The system notes which of our own pages are written. It does not say which are read, nor anything of other pages. A
 * debug register raises an exception after the access, which a handler takes before any of the application's. */
#include "win.h"

/* Untouched pages count against the system's limit on memory. */
const size_t os_spare_bytes = (size_t)1 << (sizeof(void *) == 8 ? 30 : 27);

uint8_t *os_noting_pages(size_t size) {
    return VirtualAlloc(NULL, size, MEM_RESERVE | MEM_COMMIT | MEM_WRITE_WATCH, PAGE_READWRITE);
}

bool os_any_touched(const uint8_t *pages, size_t size) {
    void *first;
    ULONG_PTR count = 1;
    ULONG page_size;
    return !GetWriteWatch(0, (void *)pages, size, &first, &count, &page_size) && count;
}

void os_renew_pages(void *pages, size_t size) {
    VirtualFree(pages, size, MEM_DECOMMIT);
    if (!os_commit(pages, size)) die("out of memory");
    ResetWriteWatch(pages, size);
}

void os_abandon_pages(void *pages, size_t size) { VirtualFree(pages, size, MEM_DECOMMIT); }

bool os_track_writes(uint8_t *pages UNUSED, size_t size UNUSED, bool are_fresh) { return are_fresh; }
void os_stop_tracking(uint8_t *pages UNUSED, size_t size UNUSED) {}
void os_forget_tracking(void) {}

bool os_each_written(uint8_t *from, uint8_t *to, void (*tell)(void *, uint8_t *, uint8_t *), void *whom) {
    enum { ROOM = 256 };
    uint8_t *written[ROOM];
    ULONG page_size;
    for (ULONG_PTR count = ROOM; count == ROOM && from < to;) {
        if (GetWriteWatch(WRITE_WATCH_FLAG_RESET, from, (size_t)(to - from), (void **)written, &count, &page_size))
            return false;
        for (ULONG_PTR i = 0; i < count; i++) tell(whom, written[i], from = written[i] + PAGE);
    }
    return true;
}

static DWORD watching_thread;
static void *handler, *hits[OS_WATCHPOINTS];

/* Dr6 has a bit for each register that was hit, and Dr7 two that switch it on. */
static LONG CALLBACK on_exception(EXCEPTION_POINTERS *exception) {
    CONTEXT *state = exception->ContextRecord;
    bool is_ours =
        exception->ExceptionRecord->ExceptionCode == EXCEPTION_SINGLE_STEP && GetCurrentThreadId() == watching_thread;
    if (!is_ours || !(state->Dr6 & 15)) return EXCEPTION_CONTINUE_SEARCH;
    for (int i = 0; i < OS_WATCHPOINTS; i++) {
        if (!(state->Dr6 >> i & 1) || !(state->Dr7 >> 2 * i & 3)) continue;
        hits[i] = hits[i] ?: exception->ExceptionRecord->ExceptionAddress;
        state->Dr7 &= ~(DWORD_PTR)(3 << 2 * i);
    }
    state->Dr6 = 0;
    return EXCEPTION_CONTINUE_EXECUTION;
}

static bool set_registers(const OsWatchpoint *points, int count) {
    enum { WRITES = 1, READS_AND_WRITES = 3 };
    CONTEXT state = {.ContextFlags = CONTEXT_DEBUG_REGISTERS};
    __typeof__(state.Dr0) *addresses[] = {&state.Dr0, &state.Dr1, &state.Dr2, &state.Dr3};
    for (int i = 0; i < count; i++) {
        *addresses[i] = (DWORD_PTR)points[i].byte;
        state.Dr7 |= 1u << 2 * i | (unsigned)(points[i].writes_only ? WRITES : READS_AND_WRITES) << (16 + 4 * i);
    }
    return SetThreadContext(GetCurrentThread(), &state);
}

/* A debugger would stop at each hit, and may want the registers itself. */
bool os_open_watchpoints(void) {
    watching_thread = GetCurrentThreadId();
    return !IsDebuggerPresent() && set_registers(NULL, 0);
}

/* The handler is added anew each time, so that it comes first. */
bool os_set_watchpoints(const OsWatchpoint *points, int count) {
    memset(hits, 0, sizeof hits);
    return !IsDebuggerPresent() && (handler = AddVectoredExceptionHandler(true, on_exception)) &&
           set_registers(points, count);
}

void os_clear_watchpoints(OsWatchpoint *points, int count) {
    if (handler && set_registers(NULL, 0)) RemoveVectoredExceptionHandler(handler);
    handler = NULL;
    for (int i = 0; i < count; i++) points[i].hit = hits[i];
}

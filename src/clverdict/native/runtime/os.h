/* All that the runtime asks of the operating system. `linux/` and `windows/` each provide it. Text is UTF-8. */
#pragma once
#include "base.h"

#ifdef _WIN32
#define CL_CALL __stdcall
#define OS_IS_WINDOWS true
#else
#define CL_CALL
#define OS_IS_WINDOWS false
#endif

/* The process. */

uint32_t os_process_id(void);
/* An environment variable's value, which lasts; or NULL. */
const char *os_variable(const char *name);
void os_working_directory(char path[PATH_BYTES]);
/* The lock is held on both sides of a fork, and the child's function must free it. */
void os_on_fork(void (*in_child)(void));
/* For the worker: it ends with clverdict, crashes without a dialog, and keeps what is printed for `os_take_output`. */
void os_become_worker(void);
size_t os_take_output(uint8_t *bytes, size_t room);
/* With status 0. No library gets to clean up. */
_Noreturn void os_exit_at_once(void);

/* Threads and time. There is one lock, for all of the runtime's state. */

void os_lock(void);
bool os_try_lock(void);
void os_unlock(void);
/* With the lock, which is free meanwhile. `os_wake_all` ends it early. */
void os_wait_a_second(void);
void os_wake_all(void);
/* The first call runs the function, and the others wait for that. */
void os_once(void (*function)(void));
bool os_start_thread(void *(*run)(void *), void *argument);
double os_seconds(void);
/* A moment that is too short to sleep through only yields. */
void os_sleep(double seconds);

/* Memory. */

/* Addresses alone. Each part needs `os_commit` before its first use. */
void *os_reserve(size_t size);
bool os_commit(void *start, size_t size);
/* Zeroed pages at exactly this address, or anywhere for NULL. */
void *os_pages(void *address, size_t size);
void os_free_pages(void *pages, size_t size);
bool os_mapped(const void *start, size_t size);
/* Reads memory that may be gone; 0 if it is. */
Word os_peek(const void *address, size_t size);

/* Code. */

/* Loads the library. `complains` says why it cannot, on standard error. */
void *os_symbol(const char *library, const char *name, bool complains);
/* Of the Python that this process runs, if any. */
void *os_python_symbol(const char *name);
int os_stack(void **frames, int room);
/* Where the module with this code begins, or NULL. `path` gets its file, or an empty text. */
const uint8_t *os_module(const void *code, char path[PATH_BYTES]);
/* Whether it may belong to the C library, whose string functions and heap reach beyond what they are given. */
bool os_may_be_c_library(const void *code);

/* Streams and files. */

typedef struct {
    bool is_open, is_file;
    intptr_t handle;
    Word identity;
} OsStream;

/* To the session that has this folder. `again` is for a process whose first stream the application has closed. */
bool os_connect(OsStream *stream, const char *folder, bool again);
bool os_open_to_append(OsStream *stream, const char *path);
/* False if the application has closed it, even if something else now has its handle. */
bool os_is_still_ours(const OsStream *stream);
void os_close(OsStream *stream);
bool os_send(OsStream *stream, const void *bytes, size_t size);
/* Some bytes, or 0 at the end. */
size_t os_receive(OsStream *stream, void *bytes, size_t room);
/* Makes a new file of zeros and maps it. NULL on failure, when `is_taken` says whether another name would do. */
void *os_share(const char *path, size_t size, bool *is_taken);
/* It needs no handle, for which there may be no room. */
bool os_make_folder(const char *path);
/* NULL unless it is a regular file that can be read. */
FILE *os_open_to_read(const char *path);

/* Evidence that the application touched memory. None of it makes an access fail. */

/* Zeroed pages for `os_any_touched`. */
uint8_t *os_noting_pages(size_t size);
/* Whether any of them has been touched since it was made or renewed. Windows notes only writes. */
bool os_any_touched(const uint8_t *pages, size_t size);
/* Makes them zero and untouched again. */
void os_renew_pages(void *pages, size_t size);
/* They are not needed again, but their addresses must stay out of use. */
void os_abandon_pages(void *pages, size_t size);
/* How many bytes of untouched pages may be kept at no real cost. */
extern const size_t os_spare_bytes;

/* Has the system note which pages are written. All count as written at first, unless they `are_fresh` noting pages. */
bool os_track_writes(uint8_t *pages, size_t size, bool are_fresh);
void os_stop_tracking(uint8_t *pages, size_t size);
/* Tells of each run of pages that has been written since the last time. False if they are no longer tracked. */
bool os_each_written(uint8_t *from, uint8_t *to, void (*tell)(void *whom, uint8_t *from, uint8_t *to), void *whom);
/* After a fork, what was tracked is the parent's. */
void os_forget_tracking(void);

/* The processor's debug registers, for the one thread that has opened them. Each notes the first access to a byte. */
enum { OS_WATCHPOINTS = 4 };
typedef struct {
    const void *byte;
    bool writes_only;
    void *hit; /* once they are cleared: the code that follows that access, or NULL */
} OsWatchpoint;

bool os_open_watchpoints(void);
bool os_set_watchpoints(const OsWatchpoint *points, int count);
void os_clear_watchpoints(OsWatchpoint *points, int count);

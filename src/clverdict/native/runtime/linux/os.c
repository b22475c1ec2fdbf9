/* `os.h` for Linux: the process, threads, memory and code. */
#include "os.h"
#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

uint32_t os_process_id(void) { return (uint32_t)getpid(); }

const char *os_variable(const char *name) {
    const char *value = getenv(name);
    return value ? copy_of(value, strlen(value)) : NULL;
}

void os_working_directory(char path[PATH_BYTES]) {
    if (!getcwd(path, PATH_BYTES)) strcpy(path, "/");
}

void os_on_fork(void (*in_child)(void)) { pthread_atfork(os_lock, os_unlock, in_child); }

void os_become_worker(void) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    int file = (int)syscall(SYS_memfd_create, "output", 0);
    fcntl(file, F_SETFL, O_APPEND);
    if (file != STDOUT_FILENO) dup2(file, STDOUT_FILENO), close(file);
}

size_t os_take_output(uint8_t *bytes, size_t room) {
    static off_t taken;
    fflush(stdout);
    ssize_t done = pread(STDOUT_FILENO, bytes, room, taken);
    if (done <= 0) return 0;
    taken += done;
    return (size_t)done;
}

void os_exit_at_once(void) { _exit(0); }

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

void os_lock(void) { pthread_mutex_lock(&mutex); }
bool os_try_lock(void) { return !pthread_mutex_trylock(&mutex); }
void os_unlock(void) { pthread_mutex_unlock(&mutex); }
void os_wake_all(void) { pthread_cond_broadcast(&changed); }

void os_wait_a_second(void) {
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec++;
    pthread_cond_timedwait(&changed, &mutex, &until);
}

void os_once(void (*function)(void)) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, function);
}

/* It takes none of the application's signals. */
bool os_start_thread(void *(*run)(void *), void *argument) {
    pthread_t thread;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = !pthread_create(&thread, NULL, run, argument) && !pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

double os_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void os_sleep(double seconds) {
    time_t whole = (time_t)seconds;
    if (seconds < 50e-6) sched_yield();
    else nanosleep(&(struct timespec){whole, (long)(1e9 * (seconds - (double)whole))}, NULL);
}

void *os_reserve(size_t size) { return os_pages(NULL, size); }
bool os_commit(void *start UNUSED, size_t size UNUSED) { return true; }

void *os_pages(void *address, size_t size) {
    void *pages = mmap(address, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages == MAP_FAILED) return NULL;
    if (!address || pages == address) return pages;
    munmap(pages, size);
    return NULL;
}

void os_free_pages(void *pages, size_t size) { munmap(pages, size); }

bool os_mapped(const void *start, size_t size) {
    uintptr_t first = (uintptr_t)page_of(start), end = (uintptr_t)start + size;
    return end >= first && msync((void *)first, end - first, MS_ASYNC) == 0;
}

Word os_peek(const void *address, size_t size) {
    Word value = 0;
    struct iovec to = {&value, size}, from = {(void *)address, size};
    return process_vm_readv(getpid(), &to, 1, &from, 1, 0) < 0 ? 0 : value;
}

void *os_symbol(const char *library, const char *name, bool complains) {
    void *opened = dlopen(library, RTLD_LAZY | RTLD_LOCAL);
    if (!opened && complains) fprintf(stderr, "%s\n", dlerror());
    return opened ? dlsym(opened, name) : NULL;
}

void *os_python_symbol(const char *name) { return dlsym(RTLD_DEFAULT, name); }
int os_stack(void **frames, int room) { return backtrace(frames, room); }

typedef struct {
    uintptr_t code;
    const uint8_t *start;
    const char *name;
} ModuleSearch;

static int find_module(struct dl_phdr_info *module, size_t size UNUSED, void *module_search) {
    ModuleSearch *search = module_search;
    const ElfW(Phdr) *first = NULL;
    for (const ElfW(Phdr) *part = module->dlpi_phdr; part < module->dlpi_phdr + module->dlpi_phnum; part++) {
        if (part->p_type != PT_LOAD) continue;
        first = first ?: part;
        if (search->code - (module->dlpi_addr + part->p_vaddr) >= part->p_memsz) continue;
        search->start = page_of(POINTER(module->dlpi_addr + first->p_vaddr)), search->name = module->dlpi_name;
        return true;
    }
    return false;
}

static char program[PATH_BYTES];
static void find_program(void) { (void)!realpath("/proc/self/exe", program); }

/* `dladdr` would also search the module's symbols, which takes many times as long. */
const uint8_t *os_module(const void *code, char path[PATH_BYTES]) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    ModuleSearch search = {(uintptr_t)code};
    *path = 0;
    if (!dl_iterate_phdr(find_module, &search)) return NULL;
    if (!*search.name) pthread_once(&once, find_program), search.name = program;
    if (*search.name == '/') strncat(path, search.name, PATH_BYTES - 1);
    else if (!realpath(search.name, path)) *path = 0;
    return *path ? search.start : NULL;
}

bool os_may_be_c_library(const void *code) {
    char path[PATH_BYTES];
    return !os_module(code, path) || strstr(path, "/libc.") || strstr(path, "/libc-") || strstr(path, "/ld-");
}

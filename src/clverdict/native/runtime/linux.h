/* Everything that is specific to Linux. */
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

enum { PAGE = 4096 };
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

static void os_lock(void) { pthread_mutex_lock(&mutex); }
static void os_unlock(void) { pthread_mutex_unlock(&mutex); }
static void os_wake_all(void) { pthread_cond_broadcast(&changed); }
static void os_wait_a_second(void) {
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec++;
    pthread_cond_timedwait(&changed, &mutex, &until);
}
static double os_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}
/* For at most a millisecond. A sleep takes 50 microseconds in any case, so less than that only yields. */
static void os_pause(double seconds) {
    if (seconds < 50e-6) sched_yield();
    else nanosleep(&(struct timespec){.tv_nsec = seconds < 1e-3 ? (long)(1e9 * seconds) : 1000000}, NULL);
}
static void os_on_fork(void (*in_child)(void)) { pthread_atfork(os_lock, os_unlock, in_child); }
/* It takes none of the application's signals. */
static bool os_start_thread(void *(*run)(void *), void *argument) {
    pthread_t thread;
    sigset_t all, before;
    sigfillset(&all), pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = !pthread_create(&thread, NULL, run, argument) && !pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}
static void os_die_with_parent(void) { prctl(PR_SET_PDEATHSIG, SIGKILL); }

static void *os_pages(void *hint, size_t size) {
    void *pages = mmap(hint, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}
static void os_free_pages(void *pages, size_t size) { munmap(pages, size); }
/* Gives the memory back but keeps its addresses out of use. */
static void os_retire_pages(void *pages, size_t size) { madvise(pages, size, MADV_DONTNEED); }
static bool os_mapped(const void *start, size_t size) {
    uintptr_t first = (uintptr_t)start & -(uintptr_t)PAGE, end = (uintptr_t)start + size;
    return end >= first && msync((void *)first, end - first, MS_ASYNC) == 0;
}

static void *os_symbol(const char *library, const char *name) {
    void *opened = dlopen(library, RTLD_LAZY | RTLD_LOCAL);
    if (!opened && replaying) fprintf(stderr, "%s\n", dlerror());
    return opened ? dlsym(opened, name) : NULL;
}
static void *os_loaded_symbol(const char *name) { return dlsym(RTLD_DEFAULT, name); }
static int os_stack(void **frames, int room) { return backtrace(frames, room); }
static const char *os_module(void *code, uintptr_t *offset) {
    Dl_info info;
    if (!dladdr(code, &info)) return "";
    *offset = (uintptr_t)code - (uintptr_t)info.dli_fbase;
    return info.dli_fname;
}
static void os_full_path(const char *path, char full[4096]) {
    if (!realpath(strchr(path, '/') ? path : "/proc/self/exe", full)) full[0] = 0;
}

/* Tells this socket from whatever else may come to have its descriptor. 0 for no socket. */
static Word os_identity(int link) {
    struct stat64 status;
    return !fstat64(link, &status) && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

/* Moves a descriptor. The low ones are left to the application, and 0 to 2 even if it closed them. */
static int out_of_the_way(int fresh) {
    int moved = fcntl(fresh, F_DUPFD_CLOEXEC, 60);
    if (moved < 0) moved = fcntl(fresh, F_DUPFD_CLOEXEC, 3);
    close(fresh);
    return moved;
}

/* Connects to a socket in the folder. -1 on failure. */
static int os_connect(const char *folder, const char *name) {
    int directory = open(folder, O_PATH | O_CLOEXEC), fresh = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), failed;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s", directory, name); /* short, whatever TMPDIR is */
    while ((failed = connect(fresh, (struct sockaddr *)&address, sizeof address)) && errno == EINTR) continue;
    setsockopt(fresh, SOL_SOCKET, SO_SNDBUF, &(int){4 << 20}, sizeof(int));
    close(directory);
    return failed ? (close(fresh), -1) : out_of_the_way(fresh);
}

/* Hands the other end a shared block, or returns NULL. Its mapping alone holds a lock on it, so the lock lasts until
 * this program exits or calls exec, whatever descriptors it closes. */
static void *os_share(const char *folder, uint32_t *number, size_t size) {
    char path[4200];
    int block;
    for (*number = 0;; ++*number) {
        snprintf(path, sizeof path, "%s/%u.block", folder, *number);
        if ((block = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600)) >= 0 || errno != EEXIST) break;
    }
    flock(block, LOCK_EX);
    void *shared = posix_fallocate(block, 0, (off_t)size) ? MAP_FAILED : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, block, 0);
    close(block);
    if (shared == MAP_FAILED) return NULL;
    madvise(shared, size, MADV_DONTFORK);
    return shared;
}

/* It needs no descriptor, for which there may be no room. */
static void os_leave_mark(const char *folder, const char *name) {
    char path[4200];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    mkdir(path, 0700);
}

static bool os_send(int link, const uint8_t *bytes, size_t size) {
    while (size) {
        ssize_t done = send(link, bytes, size, MSG_NOSIGNAL);
        if (done < 0 && errno != EINTR) return false;
        if (done > 0) bytes += done, size -= (size_t)done;
    }
    return true;
}

/* Some bytes, or 0 at the end. It polls briefly first: most answers come sooner than a sleeping thread wakes. */
static size_t os_receive(int link, uint8_t *bytes, size_t room) {
    for (int tries = 0;; tries++) {
        ssize_t done = recv(link, bytes, room, tries < 400 ? MSG_DONTWAIT : 0);
        if (done >= 0) return (size_t)done;
        if (errno != EINTR && errno != EAGAIN) return 0;
        sched_yield();
    }
}

/* Turns standard output into a file that `os_take_output` empties. */
static void os_capture_output(void) {
    int file = (int)syscall(SYS_memfd_create, "output", 0);
    fcntl(file, F_SETFL, O_APPEND);
    if (file != 1) dup2(file, 1), close(file);
}
static size_t os_take_output(uint8_t *bytes, size_t room) {
    static off_t taken;
    fflush(stdout);
    ssize_t done = pread(1, bytes, room, taken);
    return done > 0 ? (taken += done, (size_t)done) : 0;
}

/* `os.h` for Linux: streams and files. A session listens on two sockets in its folder. */
#include "linux.h"
#include "os.h"
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

int out_of_the_way(int descriptor) {
    int moved = fcntl(descriptor, F_DUPFD_CLOEXEC, 60);
    if (moved < 0) moved = fcntl(descriptor, F_DUPFD_CLOEXEC, 3);
    close(descriptor);
    return moved;
}

static Word identity_of(int descriptor) {
    struct stat64 status;
    return fstat64(descriptor, &status) ? 0 : mix(mix(1, status.st_dev), status.st_ino);
}

static bool adopt(OsStream *stream, int descriptor, bool is_file) {
    descriptor = out_of_the_way(descriptor);
    *stream = (OsStream){descriptor >= 0, is_file, descriptor, identity_of(descriptor)};
    return stream->is_open;
}

bool os_connect(OsStream *stream, const char *folder, bool again) {
    int directory = open(folder, O_PATH | O_CLOEXEC), fresh = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), failed;
    struct sockaddr_un address = {.sun_family = AF_UNIX}; /* short, however long the folder's path is */
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s", directory, again ? "again" : "socket");
    while ((failed = connect(fresh, (struct sockaddr *)&address, sizeof address)) && errno == EINTR) continue;
    setsockopt(fresh, SOL_SOCKET, SO_SNDBUF, &(int){4 << 20}, sizeof(int));
    close(directory);
    if (failed) close(fresh);
    return adopt(stream, failed ? -1 : fresh, false);
}

bool os_open_to_append(OsStream *stream, const char *path) {
    return adopt(stream, open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_LARGEFILE, 0600), true);
}

bool os_is_still_ours(const OsStream *stream) { return identity_of((int)stream->handle) == stream->identity; }

void os_close(OsStream *stream) {
    if (stream->is_open && os_is_still_ours(stream)) close((int)stream->handle);
    stream->is_open = false;
}

bool os_send(OsStream *stream, const void *bytes, size_t size) {
    int to = (int)stream->handle;
    for (const uint8_t *rest = bytes; size;) {
        ssize_t done = stream->is_file ? write(to, rest, size) : send(to, rest, size, MSG_NOSIGNAL);
        if (done < 0 && errno != EINTR) return false;
        if (done > 0) rest += done, size -= (size_t)done;
    }
    return true;
}

/* It polls briefly first: most answers come sooner than a sleeping thread wakes. */
size_t os_receive(OsStream *stream, void *bytes, size_t room) {
    for (int tries = 0;; tries++) {
        ssize_t done = recv((int)stream->handle, bytes, room, tries < 400 ? MSG_DONTWAIT : 0);
        if (done >= 0) return (size_t)done;
        if (errno != EINTR && errno != EAGAIN) return 0;
        sched_yield();
    }
}

/* The mapping alone holds a lock on the file. So the lock lasts until this program exits or calls exec, whatever
 * descriptors it closes, and that is how clverdict learns of its end. */
void *os_share(const char *path, size_t size, bool *is_taken) {
    int file = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    *is_taken = file < 0 && errno == EEXIST;
    if (file < 0) return NULL;
    flock(file, LOCK_EX);
    bool has_room = !posix_fallocate(file, 0, (off_t)size);
    void *shared = has_room ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0) : MAP_FAILED;
    close(file);
    if (shared == MAP_FAILED) return NULL;
    madvise(shared, size, MADV_DONTFORK);
    return shared;
}

bool os_make_folder(const char *path) { return !mkdir(path, 0700); }

FILE *os_open_to_read(const char *path) {
    struct stat64 status;
    return !stat64(path, &status) && S_ISREG(status.st_mode) ? fopen64(path, "rbe") : NULL;
}

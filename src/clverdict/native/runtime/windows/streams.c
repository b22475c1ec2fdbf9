/* `os.h` for Windows: streams and files. A session listens on a pipe that has its folder's name. */
#include "win.h"

enum { SHARED = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, LARGEST_PIECE = 1 << 24 };

static bool adopt(OsStream *stream, HANDLE handle, bool is_file) {
    *stream = (OsStream){handle != INVALID_HANDLE_VALUE, is_file, (intptr_t)handle};
    return stream->is_open;
}

static const char *last_part(const char *path) {
    for (const char *c = path; *c; c++)
        if (*c == '/' || *c == '\\') path = c + 1;
    return path;
}

/* The pipe is busy, or missing, for a moment after each process that connects. */
bool os_connect(OsStream *stream, const char *folder, bool again UNUSED) {
    enum { PATIENCE = 10 };
    char name[PATH_BYTES];
    snprintf(name, sizeof name, "\\\\.\\pipe\\%s", last_part(folder));
    for (double until = os_seconds() + PATIENCE;; Sleep(1)) {
        DWORD flags = SECURITY_SQOS_PRESENT | SECURITY_IDENTIFICATION; /* its owner may not act as us */
        if (adopt(stream, CreateFileW(WIDE(name), GENERIC_READ | GENERIC_WRITE, 0, NULL, OPEN_EXISTING, flags, NULL),
                  false))
            return true;
        DWORD error = GetLastError();
        if ((error != ERROR_PIPE_BUSY && error != ERROR_FILE_NOT_FOUND) || os_seconds() > until) return false;
    }
}

bool os_open_to_append(OsStream *stream, const char *path) {
    return adopt(stream, CreateFileW(WIDE(path), FILE_APPEND_DATA, SHARED, NULL, OPEN_ALWAYS, 0, NULL), true);
}

/* No application closes handles that it does not know. */
bool os_is_still_ours(const OsStream *stream UNUSED) { return true; }

void os_close(OsStream *stream) {
    if (stream->is_open) CloseHandle((HANDLE)stream->handle);
    stream->is_open = false;
}

bool os_send(OsStream *stream, const void *bytes, size_t size) {
    DWORD done;
    for (const uint8_t *rest = bytes; size; rest += done, size -= done)
        if (!WriteFile((HANDLE)stream->handle, rest, (DWORD)least(size, LARGEST_PIECE), &done, NULL)) return false;
    return true;
}

size_t os_receive(OsStream *stream, void *bytes, size_t room) {
    DWORD done = 0;
    return ReadFile((HANDLE)stream->handle, bytes, (DWORD)least(room, LARGEST_PIECE), &done, NULL) ? done : 0;
}

/* A file that is being deleted still holds its name, and denies access. */
void *os_share(const char *path, size_t size, bool *is_taken) {
    HANDLE file =
        CreateFileW(WIDE(path), GENERIC_READ | GENERIC_WRITE, SHARED, NULL, CREATE_NEW, FILE_ATTRIBUTE_TEMPORARY, NULL);
    DWORD error = file == INVALID_HANDLE_VALUE ? GetLastError() : 0;
    *is_taken = error == ERROR_FILE_EXISTS || error == ERROR_ACCESS_DENIED;
    if (error) return NULL;
    HANDLE mapping = CreateFileMappingW(file, NULL, PAGE_READWRITE, 0, (DWORD)size, NULL);
    void *shared = mapping ? MapViewOfFile(mapping, FILE_MAP_WRITE, 0, 0, size) : NULL;
    if (mapping) CloseHandle(mapping);
    CloseHandle(file);
    return shared;
}

bool os_make_folder(const char *path) { return CreateDirectoryW(WIDE(path), NULL); }

FILE *os_open_to_read(const char *path) {
    DWORD attributes = GetFileAttributesW(WIDE(path));
    return attributes == INVALID_FILE_ATTRIBUTES || attributes & FILE_ATTRIBUTE_DIRECTORY ? NULL
                                                                                          : _wfopen(WIDE(path), L"rbN");
}

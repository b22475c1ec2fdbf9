#include "paths.h"
#include "os.h"

static const char *const separators = OS_IS_WINDOWS ? "/\\" : "/";

static bool separates(char c) { return c && strchr(separators, c); }

/* How much of it is a drive or a share. */
static size_t root_size(const char *path) {
    if (!OS_IS_WINDOWS || !*path) return 0;
    if (path[1] == ':') return 2;
    if (!separates(path[0]) || !separates(path[1])) return 0;
    size_t server_end = 2 + strcspn(path + 2, separators);
    return path[server_end] ? server_end + 1 + strcspn(path + server_end + 1, separators) : 0;
}

static bool add_parts(char joined[PATH_BYTES], size_t root, const char *parts) {
    for (size_t size; *(parts += strspn(parts, separators)); parts += size) {
        size = strcspn(parts, separators);
        if (strlen(joined) + size + 2 > PATH_BYTES) return false;
        char *last = strrchr(joined + root, '/');
        if (size > 2 || strncmp(parts, "..", size)) strncat(strcat(joined, "/"), parts, size);
        else if (size == 2 && last) *last = 0;
    }
    return true;
}

bool join_paths(const char *directory, const char *path, char joined[PATH_BYTES]) {
    const char *rooted = root_size(path) ? path : directory;
    size_t root = root_size(rooted);
    if (root + 2 > PATH_BYTES) return false;
    for (size_t i = 0; i < root; i++) joined[i] = separates(rooted[i]) ? '/' : rooted[i];
    joined[root] = 0;
    bool is_relative = rooted != path && !separates(*path);
    if (is_relative && !add_parts(joined, root, directory + root)) return false;
    if (!add_parts(joined, root, path + root_size(path))) return false;
    if (!joined[root]) strcat(joined, "/");
    return true;
}

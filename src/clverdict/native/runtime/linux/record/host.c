#include "record/host.h"
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <signal.h>
#include <spawn.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

static const uint8_t shim64[] =
    {
#embed "../../../lib/linux64/shim.so"
    },
                     shim32[] = {
#embed "../../../lib/linux32/shim.so"
                     };
const Embedded embedded[] = {{"shim64.so", shim64, sizeof shim64}, {"shim32.so", shim32, sizeof shim32}, {0}};

/* The rest of the first line that starts so, without blanks or quotation marks around it; or an empty text. */
static void read_line(const char *path, const char *start, char rest[PATH_BYTES]) {
    char line[PATH_BYTES], *text = NULL;
    FILE *file = os_open_to_read(path);
    while (file && !text && fgets(line, sizeof line, file))
        if (!strncmp(line, start, strlen(start))) text = line + strlen(start);
    if (file) fclose(file);
    if (text && !strncmp(text, "\xef\xbb\xbf", 3)) text += 3;
    strcpy(rest, text ? text + strspn(text, " \t\"") : "");
    for (size_t size = strlen(rest); size && strchr(" \t\r\n\"", rest[size - 1]);) rest[--size] = 0;
}

void name_system(char name[PATH_BYTES]) {
    char distribution[PATH_BYTES];
    struct utsname kernel = {0};
    read_line("/etc/os-release", "PRETTY_NAME=", distribution);
    uname(&kernel);
    snprintf(name, PATH_BYTES, "%.200s, Linux %s, %s", *distribution ? distribution : "Linux", kernel.release,
             kernel.machine);
}

void set_variable(const char *name, const char *value) { value ? setenv(name, value, true) : unsetenv(name); }

static const char *variable(const char *name, const char *otherwise) {
    return getenv(name) && *getenv(name) ? getenv(name) : otherwise;
}

bool make_session_folder(char path[PATH_BYTES]) {
    char pattern[PATH_BYTES];
    snprintf(pattern, sizeof pattern, "%s/clverdict-XXXXXX", variable("TMPDIR", "/tmp"));
    return mkdtemp(pattern) && realpath(pattern, path);
}

static int remove_entry(const char *path, const struct stat *status UNUSED, int kind UNUSED, struct FTW *walk UNUSED) {
    remove(path);
    return 0;
}

void remove_folder(const char *path) { nftw(path, remove_entry, 4, FTW_DEPTH | FTW_PHYS); }
FILE *create_file(const char *path) { return fopen(path, "wbxe"); }
bool replace_file(const char *path, const char *with) { return !rename(with, path); }
void remove_file(const char *path) { unlink(path); }

bool can_be_replaced(const char *path) {
    struct stat status;
    return stat(path, &status) || S_ISREG(status.st_mode);
}

static void add_driver(Buffer *list, const char *library, size_t size) {
    char line[PATH_BYTES];
    size = (size_t)snprintf(line, sizeof line, "\n%.*s\n", (int)least(size, PATH_BYTES - 3), library);
    if (size > 2 && !memmem(list->bytes, list->used, line, size)) append(list, line + 1, size - 1);
}

/* By the loaders' rules, as in `system/posix/registered.py`. */
static const char *installed_drivers(void) {
    const char *folder = variable("OPENCL_VENDOR_PATH", "/etc/OpenCL/vendors"),
               *vendors = variable("OCL_ICD_VENDORS", folder);
    char text[PATH_BYTES];
    Buffer list = {0};
    glob_t files = {0};
    append(&list, "\n", 1);
    for (const char *names = variable("OCL_ICD_FILENAMES", ""); *(names += strspn(names, ":"));
         names += strcspn(names, ":"))
        add_driver(&list, names, strcspn(names, ":"));
    struct stat status;
    bool is_folder = !stat(vendors, &status) && S_ISDIR(status.st_mode);
    if (is_folder) snprintf(text, sizeof text, "%s/*.icd", vendors);
    else snprintf(text, sizeof text, "%s/%s", folder, vendors);
    if (!is_folder && !strstr(vendors, ".icd")) add_driver(&list, vendors, strlen(vendors));
    else if (glob(text, 0, NULL, &files) && !is_folder) glob(vendors, GLOB_NOCHECK, NULL, &files);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        read_line(files.gl_pathv[i], "", text);
        add_driver(&list, text, strlen(text));
    }
    append(&list, "", 1);
    return (char *)list.bytes + 1;
}

/* A loader skips the shim of the other width. */
static bool register_shims(const char *folder) {
    char path[PATH_BYTES];
    for (const Embedded *shim = embedded; shim->name; shim++) {
        snprintf(path, sizeof path, "%s/%s.icd", folder, shim->name);
        FILE *file = create_file(path);
        if (!file || fprintf(file, "%s/%s\n", folder, shim->name) < 0 || fclose(file)) return false;
    }
    set_variable("CLVERDICT_DRIVERS", installed_drivers());
    snprintf(path, sizeof path, "%s/", folder);
    set_variable("OCL_ICD_VENDORS", path);
    set_variable("OCL_ICD_FILENAMES", NULL);
    set_variable("OPENCL_VENDOR_PATH", NULL);
    return true;
}

static volatile sig_atomic_t is_interrupted;
static pid_t child;

static void on_signal(int number UNUSED) { is_interrupted = true; }
bool was_interrupted(void) { return is_interrupted; }

/* The processes that it leaves behind become our children. */
uint32_t start_command(char **command, int skipped UNUSED, const char *folder) {
    static const int requests[] = {SIGINT, SIGTERM, SIGHUP};
    for (int i = 0; i < 3; i++)
        if (signal(requests[i], on_signal) == SIG_IGN) signal(requests[i], SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    return register_shims(folder) && !posix_spawnp(&child, *command, NULL, NULL, command, environ) ? (uint32_t)child
                                                                                                   : 0;
}

/* A daemon has left our process group. */
Remaining remaining(int64_t *status, bool *has_ended) {
    int how;
    pid_t ended;
    while ((ended = waitpid(-1, &how, WNOHANG)) > 0)
        if (ended == child) *status = WIFEXITED(how) ? WEXITSTATUS(how) : -WTERMSIG(how), *has_ended = true, child = 0;
    if (ended < 0) return NONE_LEFT;
    return child || !waitid(P_PGID, (id_t)getpgrp(), &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT) ? SOME_LEFT
                                                                                                   : ONLY_DAEMONS;
}

bool is_in_use(const char *block) {
    int file = open(block, O_RDONLY | O_CLOEXEC);
    bool is_locked = file >= 0 && flock(file, LOCK_SH | LOCK_NB) && errno == EWOULDBLOCK;
    close(file);
    return is_locked;
}

void stop_process(uint32_t id) {
    if (id) kill((pid_t)id, SIGKILL);
}

/* An interrupt has often reached it too. It gets a moment to save its own work. */
void stop_command(void) {
    enum { TICKS_TO_ASK = 15, TICKS_TO_KILL = 115 };
    for (int tick = 0; child && !waitpid(child, NULL, WNOHANG); tick++, os_sleep(0.02)) {
        if (tick == TICKS_TO_ASK) kill(child, SIGTERM);
        if (tick == TICKS_TO_KILL) return stop_process((uint32_t)child);
    }
}

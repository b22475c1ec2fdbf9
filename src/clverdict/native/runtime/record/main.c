/* clverdict-record: records a command on a machine that has no Python.
 *
 * It holds the shims, and runs the command with them. Each process writes its stream into a temporary folder, and this
 * gathers them at the end. It understands none of them: clverdict makes the trace when it opens the file. */
#include "capture.h"
#include "constants.h"
#include "host.h"
#include "stage.h"

enum { OUR_FAILURE = 2, NOTHING_RECORDED = 4 };

static const char usage[] = "usage: clverdict-record [-o FILE] [--as-gpu] [--] COMMAND...\n\n"
                            "Runs the command, and writes its OpenCL calls to FILE (default: recording.cltrace).\n"
                            "That file holds the program's kernels and the data that they work on.\n"
                            "  --as-gpu   show the program a CPU device as a GPU\n"
                            "Ctrl-C stops the program, and keeps what has been recorded.\n";

/* The format has one %s at most. */
static void say(const char *format, const char *text) {
    char line[2 * PATH_BYTES] = "clverdict-record: ";
    snprintf(line + strlen(line), PATH_BYTES, format, text);
    fputs(strcat(line, "\n"), stderr);
    fflush(stderr);
}

static int fail(const char *format, const char *text) {
    say(format, text);
    return OUR_FAILURE;
}

static bool is_other_file(const char *path) {
    char start[sizeof "CLTRACE"] = "";
    FILE *file = os_open_to_read(path);
    bool is_other = file && fread(start, 1, sizeof start - 1, file) && strcmp(start, "CLTRACE");
    if (file) fclose(file);
    return is_other;
}

/* The mark is new for each run, so that the application builds from source whatever it has cached. */
static void set_variables(const char *folder, bool as_gpu) {
    static const char *const against_caches[][2] = {AGAINST_CACHES};
    char mark[] = " clverdict-xxxxxx";
    Word chance = mix(mix(1, os_process_id()), (Word)(1e9 * os_seconds()));
    for (char *c = strchr(mark, '-') + 1; *c; c++) *c = (char)('a' + (uint32_t)(chance = mix(chance, 1)) % 26);
    set_variable("CLVERDICT_SESSION", folder);
    set_variable("CLVERDICT_CAPTURE", folder);
    set_variable("CLVERDICT_MARK", mark);
    set_variable("CLVERDICT_AS_GPU", as_gpu ? "1" : NULL);
    for (size_t i = 0; i < sizeof against_caches / sizeof *against_caches; i++)
        set_variable(against_caches[i][0], against_caches[i][1]);
}

static bool unpack(const char *folder) {
    for (const Embedded *one = embedded; one->name; one++) {
        char path[PATH_BYTES];
        snprintf(path, sizeof path, "%s/%.*s", folder, (int)strcspn(one->name, "/"), one->name);
        if (strchr(one->name, '/')) os_make_folder(path);
        snprintf(path, sizeof path, "%s/%s", folder, one->name);
        FILE *file = create_file(path);
        bool is_written = file && fwrite(one->bytes, one->size, 1, file);
        if (!file || fclose(file) || !is_written) return false;
    }
    return true;
}

static bool is_alive(const char *folder, uint32_t number) {
    char block[PATH_BYTES];
    snprintf(block, sizeof block, BLOCK_FILE, folder, number);
    return is_in_use(block);
}

/* A daemon that the command has started gets a while to begin with OpenCL. */
static void wait_for_all(const char *folder, Ending *ending) {
    const double daemon_seconds = 10, notice_seconds = 3;
    double ended_at = 0, busy_at = os_seconds();
    bool has_ended = false, has_told = false;
    for (uint32_t done = 0; !(ending->was_interrupted = was_interrupted()); os_sleep(0.02)) {
        Remaining left = remaining(&ending->status, &has_ended);
        while (done < count_processes(folder) && !is_alive(folder, done) && process_id_of(folder, done)) done++;
        if (left == SOME_LEFT || (done < count_processes(folder) && is_alive(folder, done))) busy_at = os_seconds();
        else if (left == NONE_LEFT || os_seconds() - busy_at > daemon_seconds) return;
        if (!has_ended) ended_at = os_seconds();
        else if (!has_told && (has_told = os_seconds() - ended_at > notice_seconds))
            say("waiting for the programs that the command has started; Ctrl-C ends the recording", NULL);
    }
    stop_command();
    for (uint32_t i = 0; i < count_processes(folder); i++)
        if (is_alive(folder, i)) stop_process(process_id_of(folder, i));
}

/* It writes to `draft`, which then replaces the output. */
static int record(char **argv, int skipped, const char *folder, FILE *file, const char *draft, const char *output) {
    Ending ending = {0};
    if (!unpack(folder)) return fclose(file), fail("cannot write to %s", folder);
    if (!(ending.process_id = start_command(argv + skipped, skipped, folder)))
        return fclose(file), fail("cannot run %s", argv[skipped]);
    wait_for_all(folder, &ending);
    if (!count_processes(folder)) {
        fclose(file);
        say("the program made no OpenCL call that could be recorded, so %s was not written", output);
        if (has_mark(BYPASS_MARK, folder))
            say("it loaded a driver by itself, as with a loader that is linked in", NULL);
        return NOTHING_RECORDED;
    }
    if (!write_capture(file, folder, ending) || !replace_file(output, draft))
        return fail("cannot write %s; is the disk full?", output);
    say("wrote %s", output);
    return ending.was_interrupted ? OUR_FAILURE : (int)(ending.status < 0 ? 128 - ending.status : ending.status);
}

int main(int argc, char **argv) {
    const char *output = "recording.cltrace";
    bool as_gpu = false;
    int at = 1;
    for (; at < argc && argv[at][0] == '-'; at++) {
        if (!strcmp(argv[at], "--")) {
            at++;
            break;
        }
        if (!strcmp(argv[at], "-h") || !strcmp(argv[at], "--help")) return fputs(usage, stdout), 0;
        if (!strcmp(argv[at], "--version")) return fputs("clverdict-record " VERSION "\n", stdout), 0;
        if (!strcmp(argv[at], "--as-gpu")) as_gpu = true;
        else if (!strcmp(argv[at], "-o") && at + 1 < argc) output = argv[++at];
        else return fputs(usage, stderr), fail("%s is no option, or lacks its value", argv[at]);
    }
    if (at == argc) return fputs(usage, stderr), OUR_FAILURE;

    char folder[PATH_BYTES], draft[PATH_BYTES];
    snprintf(draft, sizeof draft, "%s.%u.part", output, os_process_id());
    if (is_other_file(output)) return fail("%s exists and is not a trace; delete it, or choose another name", output);
    FILE *file = can_be_replaced(output) ? create_file(draft) : NULL;
    if (!file) return fail("cannot write %s; choose another place with -o", output);
    int status = OUR_FAILURE;
    if (make_session_folder(folder)) {
        set_variables(folder, as_gpu);
        status = record(argv, at, folder, file, draft, output);
        remove_folder(folder);
    } else fclose(file), say("cannot make a temporary folder", NULL);
    remove_file(draft);
    return status;
}

/* What clverdict-record asks of the operating system besides `os.h`. */
#pragma once
#include "os.h"

/* For a trace's `Machine`. */
void name_system(char name[PATH_BYTES]);
/* NULL takes it away. */
void set_variable(const char *name, const char *value);

/* A new one among the temporary files, which only the user can enter. */
bool make_session_folder(char path[PATH_BYTES]);
void remove_folder(const char *path);
/* It must not exist. */
FILE *create_file(const char *path);
/* It is missing, or a regular file. */
bool can_be_replaced(const char *path);
bool replace_file(const char *path, const char *with);
void remove_file(const char *path);

/* The shims, and what else they need in the session's folder. The list ends with one that has no name. */
typedef struct {
    const char *name; /* it may lie one folder down */
    const void *bytes;
    size_t size;
} Embedded;
extern const Embedded embedded[];

/* Runs it with the shims. `skipped` of our own arguments come before it. Returns its process's id, or 0 if it cannot be
 * run. */
uint32_t start_command(char **command, int skipped, const char *folder);

typedef enum { NONE_LEFT, ONLY_DAEMONS, SOME_LEFT } Remaining;
/* Of the command and all that it has started. Once the command has ended, this sets `status`, as `Ended` has it. */
Remaining remaining(int64_t *status, bool *has_ended);
/* Whether a process that has this block is still alive, where `remaining` may not know. */
bool is_in_use(const char *block);
/* Ctrl-C, or a request to end. */
bool was_interrupted(void);
/* The first ends one that `is_in_use` has found, and the second all others that can be found. */
void stop_process(uint32_t id);
void stop_command(void);

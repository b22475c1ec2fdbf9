/* Gathers the streams of a session into one file. `drivers/captures.py` reads it, and `docs/traces.md` has its layout.
 */
#pragma once
#include "base.h"

typedef struct {
    uint32_t process_id; /* of the command */
    int64_t status;
    bool was_interrupted;
} Ending;

/* How many processes have used OpenCL so far. */
uint32_t count_processes(const char *folder);
/* The id of one of them; 0 if it is unknown. */
uint32_t process_id_of(const char *folder, uint32_t number);
/* One of those in `stage.h`. It can be asked only once. */
bool has_mark(const char *mark, const char *folder);
/* It closes the file, and says whether all went into it. */
bool write_capture(FILE *file, const char *folder, Ending ending);

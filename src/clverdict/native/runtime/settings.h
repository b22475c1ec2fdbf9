/* What this process is to do. It is fixed before the first call. */
#pragma once
#include "base.h"

extern struct Settings {
    const char *session; /* its folder; empty if there is none */
    const char *drivers; /* their libraries, one a line */
    const char *mark;    /* follows the driver's version. Where it is set, clverdict knows the sources of binaries */
    bool remote;         /* the reference answers, not a driver */
    bool replaying;      /* this is the worker */
    bool capturing;      /* under clverdict-record: the stream goes to a file, and nobody answers */
    bool as_gpu;         /* the application is told that a CPU device is a GPU */
} settings;

void read_settings(void);
/* An application's calls go to a driver. */
static inline bool is_recording(void) { return !settings.remote && !settings.replaying; }

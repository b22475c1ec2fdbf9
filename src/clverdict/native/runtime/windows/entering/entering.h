/* Makes a process that has not yet run load the shim. */
#pragma once
#include "windows/win.h"

/* `thread` is its only one, and is suspended. It loads the shim once its libraries are ready, before its entry point.
 * `folder` holds `windows64` and `windows32`, each with a shim and an `enter.exe`. */
bool enter_process(HANDLE process, HANDLE thread, const char *folder);
/* That folder, for a module of ours that lies in one of the two. It lasts. */
const char *folder_of_both_widths(const void *code);
/* Whether this thread is starting an `enter.exe`, which is no child of the application's. */
bool is_starting_helper(void);

/* Starts the shim in place of a loader. */
#pragma once
#include "os.h"

/* The application has this one, whose path lasts. */
void note_loader(const char *path);
/* Before any call that takes no object. */
void start_standing_in(void);
bool may_load_drivers(void);

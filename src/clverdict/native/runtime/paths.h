/* Paths in the normal form of `api/paths.py`. */
#pragma once
#include "base.h"

/* Of a path that counts from this absolute directory. False if it is too long. */
bool join_paths(const char *directory, const char *path, char joined[PATH_BYTES]);
